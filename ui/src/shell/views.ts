import {
  Bell,
  Bot,
  CalendarClock,
  FolderGit2,
  Inbox as InboxIcon,
  MoonStar,
  Radar,
  Server,
  SquareKanban,
  Webhook,
} from "lucide-react";
import { Board } from "../board/Board";
import { Night } from "../night/Night";
import { Inbox } from "../review/Inbox";
import { Schedules } from "../triggers/Schedules";
import { Triggers } from "../triggers/Triggers";
import { Agents } from "../views/Agents";
import { Alerts } from "../views/Alerts";
import { Runners } from "../views/Runners";
import { Workspaces } from "../views/Workspaces";
import { Watches } from "../watches/Watches";

/** A phone's bar has room for those that are `isMain`; its menu has the others. */
export const VIEWS = [
  { path: "", key: "1", name: "Board", icon: SquareKanban, View: Board, isMain: true },
  { path: "inbox", key: "i", name: "Inbox", icon: InboxIcon, View: Inbox, isMain: true },
  { path: "night", key: "2", name: "Night", icon: MoonStar, View: Night, isMain: true },
  { path: "workspaces", key: "3", name: "Workspaces", icon: FolderGit2, View: Workspaces },
  { path: "watches", key: "4", name: "Watches", icon: Radar, View: Watches },
  { path: "schedules", key: "5", name: "Schedules", icon: CalendarClock, View: Schedules },
  { path: "triggers", key: "8", name: "Triggers", icon: Webhook, View: Triggers },
  { path: "agents", key: "9", name: "Agents", icon: Bot, View: Agents },
  { path: "runners", key: "6", name: "Runners", icon: Server, View: Runners },
  { path: "alerts", key: "7", name: "Alerts", icon: Bell, View: Alerts, isMain: true },
];

export const viewAt = (address: string) =>
  VIEWS.find(({ path }) => path === (address.split(/[/?]/)[1] ?? ""));
