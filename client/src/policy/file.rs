//! A policy's file, which is one JSON object.

use optgym_proto::{Digest, Error, Result};
use serde::{Deserialize, Serialize};

use super::network::{self, Layer, Scaling};
use crate::{files, text};

const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Stored {
    format_version: u32,
    pub env: String,
    #[serde(default)]
    description: String,
    /// Of all but the description. A file that is written by hand may have none.
    #[serde(default)]
    checksum: Option<String>,
    /// A dictionary in which features are looked up first. Any other feature is an observation.
    #[serde(default)]
    pub observation: Option<String>,
    pub features: Vec<String>,
    /// Those that count as 0 under a compiler that lacks them.
    #[serde(default)]
    optional_features: Vec<String>,
    pub actions: Vec<String>,
    /// Whether each feature has an element for each action, and the network scores one action at a time.
    #[serde(default)]
    per_action: bool,
    #[serde(default)]
    pub max_steps: Option<usize>,
    #[serde(default)]
    scaling: Scaling,
    layers: Vec<Layer>,
}

impl Stored {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let invalid = |error| Error::invalid(format!("not a policy: {error}"));
        let text = text::decode(bytes)?;
        let json: serde_json::Value = serde_json::from_str(&text).map_err(invalid)?;
        files::check_version("the policy", json["format_version"].as_i64(), FORMAT_VERSION)?;
        let stored: Self = serde_json::from_str(&text).map_err(invalid)?;
        match stored.fault() {
            Some(fault) => Err(Error::invalid(format!("the policy is damaged: {fault}"))),
            None => Ok(stored),
        }
    }

    fn fault(&self) -> Option<String> {
        let mut width = self.layers.first().map_or(0, Layer::inputs);
        for (at, layer) in self.layers.iter().enumerate() {
            if let Some(fault) = layer.fault(width) {
                return Some(format!("layer {} {fault}", at + 1));
            }
            width = layer.outputs();
        }
        let scores = if self.per_action { 1 } else { self.actions.len() };
        if self.layers.is_empty() || self.features.is_empty() || self.actions.is_empty() {
            Some("it needs a feature, a layer and an action".into())
        } else if width != scores {
            Some(format!("its last layer has {width} outputs, not {scores}"))
        } else if self.checksum.as_ref().is_some_and(|checksum| *checksum != self.checksum()) {
            Some("it does not have its checksum; if it was edited on purpose, take that out".into())
        } else {
            None
        }
    }

    pub fn digest(&self) -> Digest {
        let Self { env, observation, features, optional_features, actions, .. } = self;
        let names = (env, observation, features, optional_features, actions);
        let all = (names, self.per_action, self.max_steps, self.scaling, &self.layers);
        Digest::of([postcard::to_stdvec(&all).expect("it holds only strings, numbers and lists")])
    }

    fn checksum(&self) -> String {
        format!("{:.16}", self.digest())
    }

    pub fn to_json(&self) -> String {
        let sealed = Self { checksum: Some(self.checksum()), ..self.clone() };
        serde_json::to_string(&sealed).expect("all keys are strings") + "\n"
    }

    pub fn is_optional(&self, feature: &str) -> bool {
        self.optional_features.iter().any(|name| name == feature)
    }

    pub fn elements_per_feature(&self) -> usize {
        if self.per_action { self.actions.len() } else { 1 }
    }

    /// Fails unless it takes features with these numbers of elements.
    pub fn check_widths(&self, widths: &[usize]) -> Result<()> {
        let odd = |(_, width): &(&String, &usize)| ![1, self.actions.len()].contains(width);
        if let Some((name, width)) = self.features.iter().zip(widths).find(odd).filter(|_| self.per_action) {
            return Err(Error::invalid(format!(
                "its feature {name} has {width} numbers, not one for each action"
            )));
        }
        let (given, taken) =
            (if self.per_action { widths.len() } else { widths.iter().sum() }, self.layers[0].inputs());
        if given != taken {
            return Err(Error::invalid(format!(
                "its features are {given} numbers, and its first layer takes {taken}"
            )));
        }
        Ok(())
    }

    /// A score for each action, from the elements of each feature.
    pub fn scores(&self, features: &[Vec<f32>]) -> Result<Vec<f32>> {
        self.check_widths(&features.iter().map(Vec::len).collect::<Vec<_>>())?;
        if !self.per_action {
            return Ok(network::outputs(&self.layers, self.scaling, features.iter().flatten().copied()));
        }
        let row =
            |action: usize| features.iter().map(move |elements| elements[action.min(elements.len() - 1)]);
        Ok((0..self.actions.len())
            .map(|action| network::outputs(&self.layers, self.scaling, row(action))[0])
            .collect())
    }
}
