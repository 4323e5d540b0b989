//! [`Description`] to and from the replies to `GetSpaces`, `Describe` and `DescribeEpisodes`, which share it.

use super::space::required;
use super::{compiler_gym as pb, optgym as ours, read_all};
use crate::{
    ActionSpace, Baseline, Description, Error, Formula, Goal, Objective, ObservationSpace, Result,
    RewardSpace, Roles,
};

impl From<&ActionSpace> for pb::ActionSpace {
    fn from(space: &ActionSpace) -> Self {
        Self { name: space.name.clone(), space: Some((&space.space).into()) }
    }
}

impl TryFrom<pb::ActionSpace> for ActionSpace {
    type Error = Error;

    fn try_from(pb::ActionSpace { name, space }: pb::ActionSpace) -> Result<Self> {
        let space = required(space).map_err(|e| e.context(format_args!("action space {name}")))?;
        Ok(Self { name, space })
    }
}

impl From<&ObservationSpace> for pb::ObservationSpace {
    fn from(space: &ObservationSpace) -> Self {
        Self {
            name: space.name.clone(),
            space: Some((&space.space).into()),
            deterministic: space.deterministic,
            platform_dependent: space.platform_dependent,
            default_observation: Some(pb::Event::observation(space.default.clone())),
        }
    }
}

impl TryFrom<pb::ObservationSpace> for ObservationSpace {
    type Error = Error;

    fn try_from(message: pb::ObservationSpace) -> Result<Self> {
        let named = |error: Error| error.context(format_args!("observation space {}", message.name));
        Ok(Self {
            space: required(message.space).map_err(named)?,
            default: message.default_observation.unwrap_or_default().try_into().map_err(named)?,
            deterministic: message.deterministic,
            platform_dependent: message.platform_dependent,
            name: message.name,
        })
    }
}

impl From<&Description> for pb::GetSpacesReply {
    fn from(description: &Description) -> Self {
        Self {
            action_space_list: description.action_spaces.iter().map(Into::into).collect(),
            observation_space_list: description.observations.iter().map(Into::into).collect(),
        }
    }
}

impl From<&Description> for ours::DescribeReply {
    fn from(description: &Description) -> Self {
        let Roles { env, options, default_action_space, validation, reproduction, notices, outputs, .. } =
            description.roles.clone();
        let roles =
            ours::Roles { env, options, default_action_space, validation, reproduction, notices, outputs };
        Self {
            rewards: description.rewards.iter().cloned().map(write_reward).collect(),
            objectives: description.objectives.iter().cloned().map(write_objective).collect(),
            roles: Some(roles),
        }
    }
}

/// A reward or objective whose formula or goal is newer than this version is left out. To guess would
/// give wrong figures, and to fail would put the rest of the environment out of reach.
impl TryFrom<(pb::GetSpacesReply, ours::DescribeReply)> for Description {
    type Error = Error;

    fn try_from((spaces, uses): (pb::GetSpacesReply, ours::DescribeReply)) -> Result<Self> {
        let ours::Roles { env, options, default_action_space, validation, reproduction, notices, outputs } =
            uses.roles.unwrap_or_default();
        let (mask, over) = (None, None);
        Ok(Self {
            action_spaces: read_all(spaces.action_space_list)?,
            observations: read_all(spaces.observation_space_list)?,
            rewards: uses.rewards.into_iter().filter_map(read_reward).collect(),
            objectives: uses.objectives.into_iter().filter_map(read_objective).collect(),
            roles: Roles {
                env,
                options,
                default_action_space,
                validation,
                reproduction,
                notices,
                outputs,
                mask,
                over,
            },
        })
    }
}

impl From<&Description> for ours::DescribeEpisodesReply {
    fn from(Description { rewards, objectives, roles, .. }: &Description) -> Self {
        Self {
            mask: roles.mask.clone(),
            over: roles.over.clone(),
            final_rewards: rewards.iter().filter(|it| it.is_final).map(|it| it.name.clone()).collect(),
            final_objectives: objectives
                .iter()
                .filter(|it| it.is_final)
                .map(|it| it.observation.clone())
                .collect(),
        }
    }
}

impl ours::DescribeEpisodesReply {
    /// Adds this to a description that was read from the other two replies.
    pub fn complete(self, description: &mut Description) {
        let Description { rewards, objectives, roles, .. } = description;
        rewards.iter_mut().for_each(|it| it.is_final = self.final_rewards.contains(&it.name));
        objectives.iter_mut().for_each(|it| it.is_final = self.final_objectives.contains(&it.observation));
        (roles.mask, roles.over) = (self.mask, self.over);
    }
}

fn write_reward(RewardSpace { name, cost, goal, formula, initial, .. }: RewardSpace) -> ours::Reward {
    let (formula, baseline) = match formula {
        Formula::Gain => (ours::Formula::Gain, String::new()),
        Formula::Normalized => (ours::Formula::Normalized, String::new()),
        Formula::GainRatio(baseline) => (ours::Formula::GainRatio, baseline),
        Formula::SizeRatio(baseline) => (ours::Formula::SizeRatio, baseline),
        Formula::Saving(baseline) => (ours::Formula::Saving, baseline),
    };
    ours::Reward { name, cost, goal: write_goal(goal), formula: formula.into(), baseline, initial }
}

fn read_reward(
    ours::Reward { name, cost, goal, formula, baseline, initial }: ours::Reward,
) -> Option<RewardSpace> {
    let formula = match ours::Formula::try_from(formula).ok()? {
        ours::Formula::Gain => Formula::Gain,
        ours::Formula::Normalized => Formula::Normalized,
        ours::Formula::GainRatio => Formula::GainRatio(baseline),
        ours::Formula::SizeRatio => Formula::SizeRatio(baseline),
        ours::Formula::Saving => Formula::Saving(baseline),
    };
    Some(RewardSpace { name, cost, goal: read_goal(goal)?, formula, initial, is_final: false })
}

fn write_objective(Objective { observation, goal, baseline, .. }: Objective) -> ours::Objective {
    let baseline =
        baseline.map(|b| ours::Baseline { label: b.label, observation: b.observation, actions: b.actions });
    ours::Objective { observation, goal: write_goal(goal), baseline }
}

fn read_objective(ours::Objective { observation, goal, baseline }: ours::Objective) -> Option<Objective> {
    let baseline = baseline.map(|b| Baseline::new(b.label, b.observation, b.actions));
    Some(Objective { observation, goal: read_goal(goal)?, baseline, is_final: false })
}

fn write_goal(goal: Goal) -> i32 {
    match goal {
        Goal::Minimize => ours::Goal::Minimize.into(),
        Goal::Maximize => ours::Goal::Maximize.into(),
    }
}

fn read_goal(number: i32) -> Option<Goal> {
    Some(match ours::Goal::try_from(number).ok()? {
        ours::Goal::Minimize => Goal::Minimize,
        ours::Goal::Maximize => Goal::Maximize,
    })
}
