import { Bell, CalendarClock, FolderGit2, MoonStar, Radar, Server, SquareKanban } from "lucide-react";
import { Board } from "../board/Board";
import { Night } from "../night/Night";
import { Alerts } from "../views/Alerts";
import { Runners } from "../views/Runners";
import { Schedules } from "../views/Schedules";
import { Workspaces } from "../views/Workspaces";
import { Watches } from "../watches/Watches";

export const VIEWS = [
  { path: "", name: "Board", icon: SquareKanban, View: Board },
  { path: "night", name: "Night", icon: MoonStar, View: Night },
  { path: "workspaces", name: "Workspaces", icon: FolderGit2, View: Workspaces },
  { path: "watches", name: "Watches", icon: Radar, View: Watches },
  { path: "schedules", name: "Schedules", icon: CalendarClock, View: Schedules },
  { path: "runners", name: "Runners", icon: Server, View: Runners },
  { path: "alerts", name: "Alerts", icon: Bell, View: Alerts },
];
