//! Action masks: which of the discrete actions can be taken now.

use optgym_proto::{ActionSpace, Error, ErrorKind, Result};

use super::{CompilerEnv, Env};

impl CompilerEnv {
    pub(super) fn observe_mask(&mut self) -> Result<Option<Vec<bool>>> {
        let is_discrete = self.action_space().space.discrete_len().is_some();
        let Some(name) = self.spaces().roles.mask.clone().filter(|_| is_discrete) else { return Ok(None) };
        let mask: Vec<i64> = self.observe_as(&name)?;
        let space = self.action_space();
        if space.space.discrete_len() != Some(mask.len()) {
            let message =
                format!("the mask {name} does not have one entry for each action of {}", space.name);
            return Err(Error::new(ErrorKind::Protocol, message));
        }
        Ok(Some(mask.into_iter().map(|entry| entry != 0).collect()))
    }
}

/// Turns a mask of the space `inner` into one of `outer`, which a wrapper offers in its place.
pub(super) fn renumber(mask: Vec<bool>, inner: &ActionSpace, outer: &ActionSpace) -> Result<Vec<bool>> {
    if std::ptr::eq(inner, outer) || inner.space == outer.space {
        return Ok(mask);
    }
    let unnamed = || Error::unsupported("a wrapper that changes unnamed actions must give their mask itself");
    let (known, names) = inner.space.names().zip(outer.space.names()).ok_or_else(unnamed)?;
    let is_allowed = |name| known.iter().zip(&mask).all(|(known, &allowed)| allowed || known != name);
    Ok(names.iter().map(is_allowed).collect())
}
