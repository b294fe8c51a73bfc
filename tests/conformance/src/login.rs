//! Logging in with an unsigned OAUTHBEARER token, where ACLs are compared.

use anyhow::{Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::json;

use crate::codec::hex;
use crate::link::Link;

const YEAR_2100: i64 = 4_102_444_800;

impl Link {
    pub(crate) async fn log_in(&mut self, user: &str) -> Result<()> {
        let parts = [json!({"alg": "none"}), json!({"sub": user, "exp": YEAR_2100})];
        let [header, claims] = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
        let token = hex(format!("n,,\x01auth=Bearer {header}.{claims}.\x01\x01").as_bytes());
        self.call("test", "SaslHandshake", 1, &json!({"mechanism": "OAUTHBEARER"})).await?;
        let answer =
            self.call("test", "SaslAuthenticate", 0, &json!({"auth_bytes": token})).await?;
        ensure!(
            answer.is_object() && answer.get("error_code").is_none(),
            "{user} cannot log in: {answer}"
        );
        Ok(())
    }
}
