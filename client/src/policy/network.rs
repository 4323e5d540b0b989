//! A network of dense layers.

use serde::{Deserialize, Serialize};

/// What is done to each feature before the first layer.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Scaling {
    #[default]
    None,
    /// `sign(x) * ln(1 + |x|)`, which suits counts and costs.
    SignedLog,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Activation {
    #[default]
    None,
    Relu,
    Tanh,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Layer {
    /// A row for each output.
    weights: Vec<Vec<f32>>,
    bias: Vec<f32>,
    #[serde(default)]
    activation: Activation,
}

impl Layer {
    pub fn inputs(&self) -> usize {
        self.weights.first().map_or(0, Vec::len)
    }

    pub fn outputs(&self) -> usize {
        self.bias.len()
    }

    /// What is wrong with it, if it is to take this many inputs.
    pub fn fault(&self, inputs: usize) -> Option<String> {
        if self.weights.len() != self.outputs() || self.weights.is_empty() {
            Some(format!("has {} rows of weights and {} biases", self.weights.len(), self.outputs()))
        } else {
            let odd = self.weights.iter().find(|row| row.len() != inputs);
            odd.map(|row| format!("has a row of {} weights for {inputs} inputs", row.len()))
        }
    }

    fn apply(&self, inputs: Vec<f32>) -> Vec<f32> {
        let output = |(row, bias): (&Vec<f32>, &f32)| {
            let sum = bias + row.iter().zip(&inputs).map(|(weight, input)| weight * input).sum::<f32>();
            match self.activation {
                Activation::None => sum,
                Activation::Relu => sum.max(0.0),
                Activation::Tanh => sum.tanh(),
            }
        };
        self.weights.iter().zip(&self.bias).map(output).collect()
    }
}

pub(super) fn outputs(layers: &[Layer], scaling: Scaling, inputs: impl Iterator<Item = f32>) -> Vec<f32> {
    let scaled = inputs.map(|input| match scaling {
        Scaling::None => input,
        Scaling::SignedLog => input.abs().ln_1p().copysign(input),
    });
    layers.iter().fold(scaled.collect(), |values, layer| layer.apply(values))
}
