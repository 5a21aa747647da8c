// What a view is given, and the parts of the API's replies that the console reads.

export interface Identity { team: string; keyID: string; makesKeys: boolean; domain: string; version: string }

export interface View {
  root: HTMLElement;
  /** The address's segments after the section's name. */
  args: string[];
  /** Aborted when the user leaves the view. */
  signal: AbortSignal;
  me: Identity;
}

export type Child = Node | string | number | false | null | undefined | Child[];

export interface Usage { cost: number; inputTokens: number; outputTokens: number; sandboxMs: number }

export interface Task {
  taskID: string; status: string; prompt: string; createdAt: string; sandboxID: string;
  model?: string; continues?: string; usage?: Usage; settings: { model?: string };
}

export interface TaskFile { number: number; path: string; size: number }

export interface Model {
  name: string; provider: string; tools: boolean; images: boolean;
  inputPrice: number | null; cachedPrice: number | null; outputPrice: number | null;
}

export interface Sandbox {
  sandboxID: string; templateID: string; alias: string; state: string; isolation: string;
  cpuCount: number; memoryMB: number; diskSizeMB: number; startedAt: string; endAt: string;
  endMessage?: string; metadata: Record<string, string>; envdAccessToken?: string;
}

export interface Metric {
  timestamp: string; cpuUsedPct: number; memUsed: number; memTotal: number; diskUsed: number; diskTotal: number;
}

export interface LogEntry { timestamp: string; level: string; message: string; fields?: { logger: string } }

export interface Workspace {
  volumeID: string; name: string; sizeMB: number; createdAt: string; customerKey: boolean; token?: string;
}

export interface Entry { name: string; isFolder: boolean; size: number; modified: string }

/** A sandbox's files, or a workspace's. */
export interface FileTree {
  list(path: string): Promise<Entry[]>;
  read(path: string): Promise<Response>;
  write(path: string, file: File): Promise<unknown>;
  remove(path: string): Promise<unknown>;
}

export interface Build {
  buildID: string; templateID: string; name?: string; status: string; tags: string[];
  createdAt: string; finishedAt?: string;
}
