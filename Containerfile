# A server, runner or relay. See docs/pools.md.
FROM docker.io/library/node:22-bookworm-slim

RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        bubblewrap ca-certificates gh git git-lfs make openssh-client python3 python3-venv socat tini \
    && rm -rf /var/lib/apt/lists/*

ARG AGENTS="@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4"
RUN npm install --global --no-audit --no-fund $AGENTS && npm cache clean --force

# Only the command is on the PATH, so that cards do not find tilldawn's own Python packages.
COPY pyproject.toml constraints.txt README.md /usr/src/tilldawn/
COPY src /usr/src/tilldawn/src
RUN python3 -m venv /opt/tilldawn \
    && /opt/tilldawn/bin/pip install --no-cache-dir --constraint /usr/src/tilldawn/constraints.txt /usr/src/tilldawn \
    && ln -s /opt/tilldawn/bin/tilldawn /usr/local/bin/tilldawn \
    && install -d -o 1000 -g 1000 /data /repos

# Runners see only the filters in the user's own git config.
USER 1000:1000
RUN git lfs install --skip-repo

ENV TILLDAWN_HOME=/data LANG=C.UTF-8
WORKDIR /repos
EXPOSE 7373 7374
# Supervisors outlive their parents, so something must reap them.
ENTRYPOINT ["tini", "--", "tilldawn"]
CMD ["up", "--host", "0.0.0.0"]
