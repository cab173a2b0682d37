//! One reason for which space is held.

use serde::{Deserialize, Serialize};
use strum::{EnumCount, IntoStaticStr, VariantArray};

use super::sizes::PoolSizes;
use crate::bytes::Bytes;
use crate::pools::balance::Firmness;
use crate::settings::OFFER_FRESH_FOR;
use crate::time::Time;

/// Why space is held.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, EnumCount, IntoStaticStr, VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum HoldState {
    /// Held in every pool that passed, until one is chosen.
    Offered,
    /// The claim has its node, and its volume is awaited.
    Pinned,
    /// The API's caller has chosen its pool.
    Narrowed,
    /// A bound claim asks for more than its volume has.
    Growing,
}

impl HoldState {
    /// Every state.
    pub const ALL: [Self; Self::COUNT] = *Self::VARIANTS.first_chunk().expect("there are COUNT variants");

    /// The name in metrics, JSON and the manual.
    pub fn name(self) -> &'static str {
        self.into()
    }

    #[inline]
    pub(crate) fn firmness(self) -> Firmness {
        if self == Self::Offered { Firmness::Offered } else { Firmness::Firm }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct HoldPart {
    pub state: HoldState,
    /// The size asked for, before rounding.
    pub size: Bytes,
    pub sizes: PoolSizes,
    pub made: Time,
    /// [`Time::NEVER`] if only the cluster's state ends it.
    pub expires: Time,
    /// No longer counted, but still shown until the next sweep.
    pub expired: bool,
}

impl HoldPart {
    pub fn new(state: HoldState, size: Bytes, sizes: PoolSizes, made: Time, expires: Time) -> Self {
        Self { state, size, sizes, made, expires, expired: expires <= made }
    }

    pub fn is_live(&self, state: HoldState) -> bool {
        self.state == state && !self.expired
    }

    /// Whether it is an offer so recent that its holder may still be acting on it.
    pub fn is_fresh(&self, now: Time) -> bool {
        self.is_live(HoldState::Offered) && now < self.made + OFFER_FRESH_FOR
    }

    /// Whether it is a fresh offer of several pools, and so is about to give up all but one.
    pub fn is_settling(&self, now: Time) -> bool {
        self.is_fresh(now) && self.sizes.len() > 1
    }
}
