"""Reads AMD's code objects with LLVM's own tools."""

import re
import shutil
import subprocess


class Code:
    def __init__(self, compiled):
        self.compiled, self.binary = compiled, compiled.binary
        self.notes = self.read("llvm-readelf", "--notes")
        listing = self.read("llvm-objdump", "--disassemble", "--symbolize-operands")
        assert "<unknown>" not in listing
        self.instructions, self.loops, starts = [], [], {}
        for label, instruction in re.findall(r"(?m)^\w+ <(L\d+)>:|^\t(.*?) *//", listing):
            if label:
                starts[label] = len(self.instructions)
                continue
            self.instructions.append(instruction)
            if (jump := re.match(r"s_c?branch\w* (L\d+)", instruction)) and jump[1] in starts:
                self.loops.append(self.instructions[starts[jump[1]] :])

    def read(self, tool, *flags):
        program = shutil.which(f"{tool}-22") or tool
        return subprocess.check_output([program, *flags, "-"], input=self.binary).decode()

    def field(self, name):
        return int(re.search(rf"\.{name}: +(\d+)", self.notes)[1])

    def count(self, pattern):
        return count(self.instructions, pattern)

    @property
    def main_loop(self):
        """The loop with the fewest instructions for each MFMA."""
        loops = [loop for loop in self.loops if count(loop, "v_mfma")]
        return min(loops, key=lambda loop: len(loop) / count(loop, "v_mfma"))

    def assert_no_spill(self):
        assert self.field("vgpr_spill_count") == self.field("sgpr_spill_count") == 0
        assert self.field("private_segment_fixed_size") == 0


def count(instructions, pattern):
    return sum(bool(re.match(pattern, instruction)) for instruction in instructions)


def compile_for(chip, kernel, *args, **constants):
    return Code(kernel.compile(*args, **constants, target=chip))
