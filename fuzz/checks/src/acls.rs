//! ACLs as people type them, one to a line.

use crate::requests::follow_up;
use crate::stage::{builder, check_aftermath, paused_runtime};

/// It lets the requests that follow get far enough to meet the other ACLs.
const FIRST_ACL: &str = "allow=User:*,operation=all,topic=*";

pub fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    paused_runtime().block_on(async {
        let cluster = &builder().acl(FIRST_ACL).simulate().unwrap();
        for line in text.lines() {
            _ = cluster.create_acl(line);
        }
        follow_up(cluster).await;
        check_aftermath(cluster);
        let state = cluster.state();
        for acl in &state.acls {
            cluster.delete_acl(acl).unwrap();
        }
        assert!(cluster.state().acls.is_empty(), "an ACL is printed as it is read");
        for denial in &state.denials {
            cluster.create_acl(&denial.needs).unwrap();
        }
        assert!(cluster.state().denials.iter().all(|denial| denial.allowed_now));
    });
}

pub fn seeds() -> Vec<Vec<u8>> {
    [
        "allow=User:ANONYMOUS,operation=write,transactional_id=t\nallow=User:*,operation=read,group=*",
        "deny=User:ANONYMOUS,operation=write,topic=ord,prefixed=true,host=127.0.0.1",
        "allow=User:alice,operation=idempotent_write,cluster=kafka-cluster",
        r#"{"allow": "User:CN=a,O=b", "operation": "all", "group": " g", "prefixed": true}"#,
    ]
    .map(Vec::from)
    .into()
}
