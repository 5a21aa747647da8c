// The build makes xterm.js from the distribution's package, which has version 3.8 or 5.

export interface Terminal {
  cols: number;
  rows: number;
  open(parent: HTMLElement): void;
  focus(): void;
  resize(cols: number, rows: number): void;
  write(text: string, done?: () => void): void;
  attachCustomKeyEventHandler(handler: (event: KeyboardEvent) => boolean): void;
  /** Version 5. */
  onData?(listener: (keys: string) => void): void;
  /** Version 3. */
  on(name: "data", listener: (keys: string) => void): void;
  _core: { writeBuffer: string[] };
}

/** Null in a build without it. */
declare const constructor: (new (options: object) => Terminal) | null;
export default constructor;
