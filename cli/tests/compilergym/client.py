"""Drives optgym through CompilerGym's own client. main.rs runs this where there is only loopback."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import compiler_gym
from compiler_gym.datasets import Benchmark
from compiler_gym.service import ConnectionOpts, ServiceError
from compiler_gym.service.proto import BenchmarkDynamicConfig, Command

OPTGYM = Path(os.environ["OPTGYM"])
SOURCE = Path(__file__).parent.parent / "data" / "features" / "stencil-raw.ll"
# What CompilerGym's own service gave for that program.
RECORDED = json.loads(SOURCE.with_suffix(".json").read_text())
PASSES = ["-mem2reg", "-instcombine", "-simplifycfg"]
PROGRAM = b'int puts(const char *);\nint main(void) { int n = 2; while (n--) puts("hi"); }\n'


def benchmark():
    return Benchmark.from_file_contents("benchmark://test-v0/stencil", SOURCE.read_bytes())


def optgym_run(*args):
    command = [OPTGYM, "run", SOURCE, "--json", "--action-space=PassesAll", *args]
    return json.loads(subprocess.check_output(command))


def scratch(test):
    folder = tempfile.TemporaryDirectory()
    test.addCleanup(folder.cleanup)
    return Path(folder.name)


class BothWays:
    """What holds however the client reaches `self.service`."""

    def make(self, **settings):
        env = compiler_gym.make("llvm-v0", service=self.service, benchmark=benchmark(), **settings)
        self.addCleanup(env.close)
        return env

    def test_an_episode(self):
        env = self.make(observation_space="Autophase", reward_space="IrInstructionCount")
        self.assertEqual(len(env.reset()), 56)
        self.assertEqual(env.observation["IrInstructionCount"], RECORDED["InstCount"][0])
        self.assertEqual(env.action_space.n, 124)

        expected = optgym_run(
            *(f"--action={name}" for name in PASSES), "--observe=Autophase", "--reward=IrInstructionCount"
        )
        for name, step in zip(PASSES, expected["steps"]):
            observation, reward, done, info = env.step(env.action_space[name])
            self.assertEqual((reward, done), (step["reward"], False), info)
            self.assertEqual(info["action_had_no_effect"], not step["had_effect"])
        self.assertEqual(observation.tolist(), expected["observations"]["Autophase"])
        self.assertGreater(env.episode_reward, 0)

        self.assertEqual(env.commandline(), "opt -mem2reg -instcombine -simplifycfg input.bc -o output.bc")
        self.assertEqual(env.commandline_to_actions(env.commandline()), env.actions)
        state, ir = env.state, env.ir
        env.reset()
        self.assertNotEqual(env.ir, ir)
        env.apply(state)
        self.assertEqual((env.ir, env.episode_reward), (ir, state.reward))

    def test_its_rewards_follow_their_formulas(self):
        env = self.make()
        env.reset()
        names = list(env.reward.spaces)
        self.assertEqual(len(names), 12)
        _, rewards, done, info = env.step(env.action_space["-mem2reg"], reward_spaces=names)
        self.assertFalse(done, info)
        rewards = dict(zip(names, rewards))
        for cost in ["IrInstructionCount", "ObjectTextSizeBytes", "TextSizeBytes"]:
            stem = cost.replace("Bytes", "")
            start, o3, oz = (env.observation[stem + level] for level in ["O0", "O3", "Oz"])
            gain = start - env.observation[cost]
            self.assertGreater(gain, 0)
            self.assertEqual(rewards[cost], gain)
            for suffix, whole in [("Norm", start), ("O3", max(start - o3, 1)), ("Oz", max(start - oz, 1))]:
                self.assertAlmostEqual(rewards[stem + suffix], gain / whole, msg=stem + suffix)

    def test_its_derived_observations(self):
        env = self.make()
        env.reset()
        seen = env.observation
        total = RECORDED["InstCount"][0]
        self.assertEqual(seen["InstCountDict"]["TotalInstsCount"], total)
        self.assertEqual(seen["AutophaseDict"]["NumLoadInst"], RECORDED["Autophase"][37])
        self.assertAlmostEqual(seen["InstCountNorm"][0], RECORDED["InstCount"][1] / total, places=6)
        self.assertAlmostEqual(seen["InstCountNormDict"]["TotalBlocksDensity"], seen["InstCountNorm"][0])
        statements = len(seen["Inst2vecPreprocessedText"])
        self.assertGreaterEqual(statements, total)
        self.assertEqual(len(seen["Inst2vecEmbeddingIndices"]), statements)
        self.assertEqual(seen["Inst2vec"].shape, (statements, 200))
        self.assertIn("smooth", {token.value for token in seen["LexedIrTuple"]})
        self.assertEqual(seen["Programl"].number_of_nodes(), len(seen["ProgramlJson"]["nodes"]))
        self.assertGreater(seen["CpuInfo"]["cores_count"], 0)
        self.assertEqual(len(env.ir_sha1), 40)
        self.assertEqual(seen["Bitcode"].tobytes()[:2], b"BC")

    def test_a_fork_is_independent_and_outlives_its_parent(self):
        env = self.make(reward_space="IrInstructionCountOz")
        env.reset()
        env.runtime_observation_count = 3
        env.step(env.action_space["-mem2reg"])
        with env.fork() as fork:
            self.assertEqual((fork.ir, fork.runtime_observation_count), (env.ir, 3))
            before = fork.ir
            _, reward, _, _ = env.step(env.action_space["-instcombine"])
            self.assertNotEqual(env.ir, before)
            env.close()
            self.assertEqual(fork.ir, before)
            self.assertEqual(fork.step(fork.action_space["-instcombine"])[1], reward)

    def test_bad_input_raises_and_the_episode_goes_on(self):
        env = self.make()
        with self.assertRaises(ValueError):
            env.reset(Benchmark.from_file_contents("benchmark://test-v0/cut", b"BC\xc0\xde"))
        env.reset(benchmark())
        with self.assertRaisesRegex(ValueError, "out of range"):
            env.step(124)
        self.assertFalse(env.step(0)[2])


class ByAddress(BothWays, unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        server = subprocess.Popen([OPTGYM, "serve", "--listen=0"], stdout=subprocess.PIPE, text=True)
        cls.addClassCleanup(server.communicate)
        cls.addClassCleanup(server.terminate)
        cls.service = server.stdout.readline().strip()

    def test_files_are_off_unless_allowed(self):
        env = self.make()
        env.reset()
        with self.assertRaisesRegex(ServiceError, "--allow-files"):
            env.write_bitcode(scratch(self) / "a.bc")


class Spawned(BothWays, unittest.TestCase):
    service = OPTGYM

    def test_close_ends_the_server_with_status_0(self):
        env = self.make()
        env.reset()
        server = env.service.connection.process
        env.close()
        self.assertEqual(server.returncode, 0)

    def test_files_and_commands_work_from_a_noexec_working_folder(self):
        # This process is root in a user namespace, so its child can mount in a namespace of its own.
        folder = scratch(self)
        mount = 'mount -t tmpfs -o noexec none "$COMPILER_GYM_TRANSIENT_CACHE" && exec "$@"'
        command = [
            "unshare",
            "-m",
            "sh",
            "-c",
            mount,
            "sh",
            sys.executable,
            __file__,
            "Spawned.build_and_run",
        ]
        subprocess.run(command, env={**os.environ, "COMPILER_GYM_TRANSIENT_CACHE": folder}, check=True)

    def build_and_run(self):
        env, folder = self.make(), scratch(self)
        self.assertTrue(os.statvfs(env.service.connection.cache.path).f_flag & os.ST_NOEXEC)
        env.reset(Benchmark.from_file_contents("benchmark://test-v0/hi.c", PROGRAM))
        program = Benchmark.from_file("benchmark://test-v0/hi", env.write_bitcode(folder / "a b.bc"))
        build = Command(argument=["$CC", "$IN"], outfile=["a.out"], timeout_seconds=60)
        run = Command(argument=["./a.out", f">{folder}/said"], timeout_seconds=60)
        program.proto.dynamic_config.MergeFrom(BenchmarkDynamicConfig(build_cmd=build, run_cmd=run))
        env.reset(program)
        env.runtime_observation_count = 2
        self.assertTrue(env.observation["IsRunnable"])
        self.assertEqual(len(env.observation["Runtime"]), 2)
        self.assertEqual((folder / "said").read_text(), "hi\nhi\n")

        (folder / "a b.bc").write_bytes(b"")
        with self.assertRaisesRegex(ValueError, "the file is empty"):
            env.reset(Benchmark.from_file("benchmark://test-v0/empty", folder / "a b.bc"))

    def test_no_server_outlives_a_killed_client(self):
        # The server and its workers hold the pipe that they inherit for as long as they live.
        command = [sys.executable, __file__, "Spawned.die_mid_episode"]
        client = subprocess.run(command, stdout=subprocess.PIPE, timeout=60)
        self.assertEqual(client.returncode, -signal.SIGKILL)

    def die_mid_episode(self):
        env = self.make()
        env.reset()
        env.step(env.action_space["-mem2reg"])
        os.kill(os.getpid(), signal.SIGKILL)

    def test_a_failure_to_start_is_explained(self):
        settings = ConnectionOpts(script_args=["--option=engin=opt"], init_max_attempts=1)
        with self.assertRaisesRegex(Exception, "engin"):
            self.make(connection_settings=settings)


class Gcc(unittest.TestCase):
    def test_an_episode(self):
        with compiler_gym.make(
            "gcc-v0",
            service=OPTGYM,
            connection_settings=ConnectionOpts(script_args=["--env=gcc-v0"]),
            gcc_bin="gcc-11",
            benchmark=Benchmark.from_file_contents("benchmark://test-v0/hi", PROGRAM),
            reward_space="asm_size",
        ) as env:
            env.reset()
            self.assertIn("GCC 11.", env.compiler_version)
            self.assertEqual(env.source.encode(), PROGRAM)
            env.step(env.action_space["-O0"])
            before = env.asm_size
            _, reward, done, info = env.step(env.action_space["-Os"])
            self.assertEqual((reward, done), (before - len(env.asm), False), info)
            self.assertNotEqual(reward, 0)
            self.assertIn("-Os", env.commandline().split())
            self.assertEqual((env.obj.tobytes()[:4], len(env.obj)), (b"\x7fELF", env.obj_size))
            self.assertGreater(sum(env.instruction_counts.values()), 0)
            self.assertEqual(sum(choice != -1 for choice in env.choices), 1)


if __name__ == "__main__":
    unittest.main()
