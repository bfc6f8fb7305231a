import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { answer, api } from "../api/client";
import { onKinds } from "../api/live";
import { moment, plural, ZONE } from "../lib/format";
import { setQuery, useRoute } from "../lib/route";
import { useKeptScroll } from "../lib/screen";
import { Loaded } from "../parts/Loaded";
import { Header } from "../parts/layout";
import { Figures, Findings } from "./Report";
import { Shift } from "./Shift";
import { Timeline } from "./Timeline";

const PERIODS = {
  "The shift": "",
  "Last hour": "3600",
  "Last 8 hours": "28800",
  "Last day": "86400",
  "Last week": "604800",
};
const LIVE = {
  meta: onKinds("run.", "card.", "shift.", "agent.", "board.", "server.", "alert."),
  placeholderData: keepPreviousData,
  refetchInterval: 15_000,
};

export function Night() {
  const last = useRoute().query.get("last") ?? undefined;
  const report = useQuery({
    ...LIVE,
    queryKey: ["report", last],
    queryFn: () => answer(api.GET("/api/report", { params: { query: { last } } })),
  });
  const query = last ? { last: Number(last) } : { shift: report.data?.shift };
  const timeline = useQuery({
    ...LIVE,
    queryKey: ["timeline", query],
    queryFn: () => answer(api.GET("/api/timeline", { params: { query } })),
    enabled: report.data !== undefined,
  });
  const isOpenEnded = !last && report.data?.shift === null;

  return (
    <>
      <Header title="Night">
        <span className="grow clip dim period">
          {report.data && `${moment(report.data.since)} to ${moment(report.data.until)}, ${ZONE}`}
        </span>
        <select
          aria-label="Period"
          value={last ?? ""}
          onChange={(event) => setQuery("last", event.target.value)}
        >
          {Object.entries(PERIODS).map(([name, seconds]) => (
            <option key={name} value={seconds}>
              {isOpenEnded && !seconds ? "Since work began" : name}
            </option>
          ))}
        </select>
      </Header>
      <div className="pane stack" ref={useKeptScroll("night")}>
        <Shift />
        <Loaded query={report}>
          {(told) => (
            <>
              <Figures report={told} />
              {told.starts_since > 0 && (
                <p className="note" data-tone="quiet">
                  Left out here: {plural(told.starts_since, "start")} since the shift ended.{" "}
                  <a href={`#/night?last=${PERIODS["Last day"]}`}>See the last day</a>
                </p>
              )}
              <Loaded query={timeline}>
                {(found) => (
                  <Timeline timeline={found} from={(isOpenEnded && found.busy[0]?.since) || found.since} />
                )}
              </Loaded>
              <Findings report={told} />
            </>
          )}
        </Loaded>
      </div>
    </>
  );
}
