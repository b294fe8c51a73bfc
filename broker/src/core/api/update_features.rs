//! UpdateFeatures. Since Kafka 4.0, either every update of a request is made, or none is.

use std::iter::once;

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::update_features_request::FeatureUpdateKey;
use ktrial_wire::messages::update_features_response::UpdatableFeatureResult;
use ktrial_wire::messages::{UpdateFeaturesRequest, UpdateFeaturesResponse};

use super::Call;
use super::features::{METADATA_VERSION, features};
use super::serve::Serve;
use crate::core::context::Context;
use crate::core::metadata::MetadataRecord;
use crate::core::settings::{Level, Overrides, Owner, Release, Settings};

const UPGRADE: i8 = 1;
const UNSAFE_DOWNGRADE: i8 = 3;
const FIRST_VERSION_WITHOUT_RESULTS: i16 = 2;

impl Serve for UpdateFeaturesRequest {
    type Response = UpdateFeaturesResponse;

    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<UpdateFeaturesResponse> {
        let env = &mut *context.env;
        if env.settings.release == Release::V3_9 {
            return Some(judge_each(self, &env.settings));
        }
        let mut levels = env.settings.overrides_of(&Owner::Features);
        for update in &self.feature_updates {
            if let Err(problem) = set_level(&env.settings, update, &mut levels) {
                let response = self.refuse(call.version, ErrorCode::InvalidUpdateVersion);
                return Some(response.with_error_message(Some(problem.into())));
            }
        }
        if !self.validate_only {
            env.apply(MetadataRecord::Settings(Owner::Features, levels));
        }
        let updates =
            self.feature_updates.iter().filter(|_| call.version < FIRST_VERSION_WITHOUT_RESULTS);
        let results = updates.map(|update| {
            UpdatableFeatureResult::default()
                .with_feature(update.feature.clone())
                .with_error_message(Some("NONE".into()))
        });
        Some(
            UpdateFeaturesResponse::default()
                .with_error_message(None)
                .with_results(results.collect()),
        )
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> UpdateFeaturesResponse {
        UpdateFeaturesResponse::default().with_error_code(error.code()).with_error_message(None)
    }

    fn error_codes(response: &UpdateFeaturesResponse) -> impl Iterator<Item = i16> {
        once(response.error_code).chain(response.results.iter().map(|result| result.error_code))
    }
}

/// Kafka 3.9 has only `metadata.version`, which cannot change, so there is nothing to apply.
fn judge_each(request: &UpdateFeaturesRequest, settings: &Settings) -> UpdateFeaturesResponse {
    let results = request.feature_updates.iter().map(|update| {
        let problem = set_level(settings, update, &mut Overrides::default()).err();
        UpdatableFeatureResult::default()
            .with_feature(update.feature.clone())
            .with_error_code(problem.map_or(0, |_| ErrorCode::InvalidUpdateVersion.code()))
            .with_error_message(problem.map(Into::into))
    });
    UpdateFeaturesResponse::default().with_results(results.collect())
}

fn set_level(
    settings: &Settings,
    update: &FeatureUpdateKey,
    levels: &mut Overrides,
) -> Result<(), &'static str> {
    let wanted = update.max_version_level;
    if !(UPGRADE..=UNSAFE_DOWNGRADE).contains(&update.upgrade_type) {
        return Err("there is no such type of upgrade");
    }
    let Some(feature) = features(settings).into_iter().find(|known| *known.name == *update.feature)
    else {
        return if wanted == 0 { Ok(()) } else { Err("this cluster does not support the feature") };
    };
    let may_downgrade = update.allow_downgrade || update.upgrade_type != UPGRADE;
    if !(feature.min..=feature.max).contains(&wanted) {
        Err("this cluster does not support that level")
    } else if wanted < feature.level && !may_downgrade {
        Err("a lower level needs a downgrade")
    } else if wanted > feature.level && may_downgrade {
        Err("a higher level is no downgrade")
    } else if wanted == feature.level {
        Ok(())
    } else if feature.name == METADATA_VERSION {
        Err("metadata.version cannot be lowered")
    } else {
        levels
            .set(Level::Broker, feature.name, &wanted.to_string())
            .or(Err("this level cannot be set"))
    }
}
