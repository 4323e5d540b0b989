//! The flips that are worth trying in an episode, and the parts in which each would show.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::play::{Played, Scope};
use crate::flips;

/// An action for all the decisions of each of one or two scopes.
pub(in crate::search) type Move = Vec<(Scope, usize)>;

/// The stages of a sweep, with the likeliest to gain first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::search) enum Stage {
    /// A function goes only if all its calls are inlined, so they are flipped together.
    Subjects,
    Pairs,
    Sites,
    /// All about one part, and all about one of those that it takes in.
    Neighbours,
}

impl Stage {
    pub const ALL: [Self; 4] = [Self::Subjects, Self::Pairs, Self::Sites, Self::Neighbours];
}

/// An episode, arranged for finding its moves.
pub(in crate::search) struct Layout {
    /// The positions of each scope's decisions.
    members: HashMap<Scope, Vec<usize>>,
    /// For each part, those that it has been copied into.
    copies: HashMap<Arc<str>, BTreeSet<Arc<str>>>,
}

impl Layout {
    pub fn of(played: &Played) -> Self {
        let (mut members, mut copies) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, BTreeSet<_>>::new());
        for (at, taken) in played.decisions.iter().enumerate() {
            taken.site.scopes().into_iter().for_each(|scope| members.entry(scope).or_default().push(at));
            if taken.action > 0 {
                copies.entry(taken.site.subject.clone()).or_default().insert(taken.site.part.clone());
            }
        }
        Self { members, copies }
    }

    /// The positions of the decisions that a flip would change.
    pub fn changed<'a>(
        &'a self,
        played: &'a Played,
        (scope, action): &'a (Scope, usize),
    ) -> impl Iterator<Item = usize> {
        let members = self.members.get(scope).into_iter().flatten().copied();
        members.filter(|&at| played.decisions[at].others.contains(action))
    }

    pub fn reach(&self, played: &Played, change: &Move) -> BTreeSet<String> {
        let sites =
            change.iter().flat_map(|flip| self.changed(played, flip)).map(|at| &played.decisions[at].site);
        let (subjects, parts): (BTreeSet<_>, BTreeSet<_>) =
            sites.map(|site| (&*site.subject, &*site.part)).unzip();
        let copies = |part: &str| self.copies.get(part).into_iter().flatten().map(|other| &**other);
        let holders = parts.into_iter().flat_map(|part| flips::spread(part, copies));
        holders.chain(subjects).map(String::from).collect()
    }

    /// The moves of a stage, without those that an earlier stage has. Without subjects, only sites are flipped.
    pub fn moves(&self, played: &Played, stage: Stage, has_subjects: bool) -> Vec<Move> {
        let count = |scope: &Scope, action| self.changed(played, &(scope.clone(), action)).count();
        let (mut moves, mut seen) = (Vec::new(), std::collections::HashSet::new());
        for taken in &played.decisions {
            let [site, pair, subject] = taken.site.scopes();
            for (rank, &action) in taken.others.iter().enumerate() {
                let flip = |scope: &Scope| vec![(scope.clone(), action)];
                let changes = match stage {
                    Stage::Sites if !has_subjects => vec![flip(&site)],
                    _ if !has_subjects => continue,
                    Stage::Subjects => vec![flip(&subject)],
                    Stage::Pairs if count(&pair, action) < count(&subject, action) => vec![flip(&pair)],
                    Stage::Sites if count(&pair, action) > 1 => vec![flip(&site)],
                    Stage::Neighbours => {
                        let outer = Scope::Subject(taken.site.part.clone());
                        let others = (0..2).filter(|&other| outer != subject && count(&outer, other) > 0);
                        others.map(|other| vec![(subject.clone(), action), (outer.clone(), other)]).collect()
                    }
                    _ => continue,
                };
                moves.extend(
                    changes
                        .into_iter()
                        .filter(|change| seen.insert(change.clone()))
                        .map(|change| (rank, change)),
                );
            }
        }
        // Every decision has one other action tried before any has a second.
        moves.sort_by_key(|(rank, _)| *rank);
        moves.into_iter().map(|(_, change)| change).collect()
    }
}
