"""A program on a pseudo-terminal, as a person would run it."""

import os
import pty
import select
import subprocess
import termios

from harness import wait_until


class Terminal:
    def __init__(self, *command, **options):
        self.master, self.slave = pty.openpty()
        self.resize(30, 100)
        self.seen = ""
        ends = dict.fromkeys(["stdin", "stdout", "stderr"], self.slave)
        self.process = subprocess.Popen(["setsid", "--ctty", *command], **ends, **options)

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.master)
        os.close(self.slave)

    def resize(self, rows, columns):
        termios.tcsetwinsize(self.master, (rows, columns))

    def type(self, text):
        os.write(self.master, text.encode())

    def shows(self, text):
        while select.select([self.master], [], [], 0)[0]:
            self.seen += os.read(self.master, 1 << 16).decode(errors="replace")
        return text in self.seen

    def expect(self, text):
        try:
            wait_until(lambda: self.shows(text), repr(text))
        except TimeoutError as error:
            raise AssertionError(self.seen) from error

    @property
    def echoes(self):
        return bool(termios.tcgetattr(self.slave)[3] & termios.ECHO)
