//! ApiVersions: the requests and features that are served.

use std::iter::once;

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::api_versions_response::{
    ApiVersion, FinalizedFeatureKey, SupportedFeatureKey,
};
use ktrial_wire::messages::{ApiVersionsRequest, ApiVersionsResponse};

use super::features::{Feature, features};
use super::serve::{Serve, text};
use super::{Api, Call};
use crate::core::context::Context;
use crate::core::settings::Release;

impl Serve for ApiVersionsRequest {
    type Response = ApiVersionsResponse;

    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<ApiVersionsResponse> {
        let software = [&self.client_software_name, &self.client_software_version];
        if call.version >= 3 && !software.into_iter().all(|word| is_software_word(word)) {
            return Some(self.refuse(call.version, ErrorCode::InvalidRequest));
        }
        let settings = &context.env.settings;
        let mut response = ApiVersionsResponse::default()
            .with_api_keys(Api::ALL.iter().map(|&api| advertised(api, settings.release)).collect())
            .with_finalized_features_epoch(1);
        for Feature { name, min, max, level } in features(settings) {
            // Clients of version 3 fail on a minimum of 0.
            if min > 0 || call.version >= 4 {
                let feature = SupportedFeatureKey::default().with_name(text(name));
                response
                    .supported_features
                    .push(feature.with_min_version(min).with_max_version(max));
            }
            if level > 0 {
                let feature = FinalizedFeatureKey::default().with_name(text(name));
                response
                    .finalized_features
                    .push(feature.with_min_version_level(level).with_max_version_level(level));
            }
        }
        Some(response)
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> ApiVersionsResponse {
        ApiVersionsResponse::default().with_error_code(error.code())
    }

    fn error_codes(response: &ApiVersionsResponse) -> impl Iterator<Item = i16> {
        once(response.error_code)
    }
}

/// The answer, in version 0, to a client that is newer than the broker.
pub(crate) fn unsupported_version() -> ApiVersionsResponse {
    ApiVersionsResponse::default()
        .with_error_code(ErrorCode::UnsupportedVersion.code())
        .with_api_keys(vec![advertised(Api::ApiVersions, Release::LATEST)])
}

fn advertised(api: Api, release: Release) -> ApiVersion {
    let (min, max) = api.versions_in(release).into_inner();
    // Kafka refuses Produce 0 to 2 yet advertises them: librdkafka stops compressing otherwise.
    let min = if api == Api::Produce { 0 } else { min };
    ApiVersion::default().with_api_key(api.key() as i16).with_min_version(min).with_max_version(max)
}

fn is_software_word(word: &str) -> bool {
    let plain = |letter: char| letter.is_ascii_alphanumeric();
    word.starts_with(plain)
        && word.ends_with(plain)
        && word.chars().all(|letter| plain(letter) || matches!(letter, '-' | '.'))
}
