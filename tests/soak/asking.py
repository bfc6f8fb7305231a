from tests.support import eventually
from tilldawn.client import ApiError, NoServer


def patiently(request, *args, **options):
    """Asks again while the server or its database is away."""

    def answer():
        try:
            return [request(*args, **options)]
        except (NoServer, ApiError) as error:
            assert getattr(error, "status", 503) == 503, error

    return eventually(answer, 120)[0]
