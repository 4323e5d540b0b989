from common import raises, show
from compiler_gym.errors import ServiceError
from compiler_gym.service.proto import Event, Int64Range, ObservationSpace, Space
from compiler_gym.spaces import Reward
from compiler_gym.views import ObservationSpaceSpec, ObservationView, RewardView


def raw_step(actions, observation_spaces, reward_spaces):
    (spec,) = observation_spaces
    done = spec.id == "broken"
    return (
        [spec.translate(Event(int64_value=spec.index + 10))],
        [],
        done,
        {"error_details": "It broke"} if done else {},
    )


def described(name):
    space = Space(int64_value=Int64Range(min=0))
    return ObservationSpace(
        name=name, space=space, deterministic=True, default_observation=Event(int64_value=7)
    )


view = ObservationView(raw_step, [described("size"), described("broken")])
spec = view.spaces["size"]
show(
    view, view["size"], view.size(), spec, spec.index, spec.space, spec.default_value, spec.platform_dependent
)
show(
    spec == ObservationSpaceSpec.from_proto(0, described("size")),
    spec == view.spaces["broken"],
    spec.to_string(1),
)
view.add_derived_space(id="twice", base_id="size", translate=lambda size: 2 * size, to_string=hex)
show(view["twice"], view.spaces["twice"].default_value, view.spaces["twice"].to_string(17))
raises(ServiceError, view.__getitem__, "broken")
raises(ValueError, ObservationView, raw_step, [])


class Half(Reward):
    def reset(self, benchmark, observation_view):
        print("reset for", benchmark)

    def update(self, actions, observations, observation_view):
        return observations[0] / 2


rewards = RewardView([Half("half", ["twice"], max=50)], view)
rewards.add_space(Half("other", ["size"]))
rewards.reset("a-v0/b", view)
show(rewards["half"], rewards.other(), list(rewards.spaces), rewards.spaces["half"].range)
raises(ValueError, RewardView([], view).__getitem__, "half")
