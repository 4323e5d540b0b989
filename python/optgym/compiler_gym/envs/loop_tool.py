"""`loop_tool-v0`."""

from optgym.compiler_gym.envs._served import ClientServiceCompilerEnv
from optgym.spaces import _actions_in

__all__ = ["LoopToolEnv"]


class LoopToolEnv(ClientServiceCompilerEnv):
    """Its command line is the positions of its actions, with commas between."""

    _id = "loop_tool-v0"

    def commandline(self) -> str:
        return ",".join(map(str, self.actions))

    def commandline_to_actions(self, commandline: str) -> list[int]:
        if _actions_in(commandline) is not None:
            return super().commandline_to_actions(commandline)
        return [int(each) for each in commandline.split(",") if each]
