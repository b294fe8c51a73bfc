//! Fault rules as people type them, and the promises and conditions that share their syntax.

use ktrial::{Promise, Rule, Until};

use crate::requests::follow_up;
use crate::stage::{check_aftermath, simulate};

pub fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let (rule, promise, until) =
        (text.parse::<Rule>(), text.parse::<Promise>(), text.parse::<Until>());
    if rule.is_err() && promise.is_err() && until.is_err() {
        return;
    }
    if let Ok(rule) = &rule {
        assert_eq!(&rule.to_string().parse::<Rule>().unwrap(), rule);
        assert_eq!(&serde_json::to_string(rule).unwrap().parse::<Rule>().unwrap(), rule);
    }
    simulate(async |cluster| {
        let fault = rule.and_then(|rule| cluster.add_fault(rule));
        if let Ok(promise) = promise {
            cluster.promise(promise).unwrap();
        }
        follow_up(cluster).await;
        if let Ok(until) = until {
            let moment = std::time::Duration::from_millis(1);
            _ = tokio::time::timeout(moment, cluster.wait_async(until)).await;
        }
        if let Ok(fault) = fault {
            fault.release().unwrap();
        }
        check_aftermath(cluster);
    });
}

pub fn seeds() -> Vec<Vec<u8>> {
    [
        "api=EndTxn,nth=2,action=drop_response",
        "action=error,error=NOT_COORDINATOR,group=g,times=9",
        "action=error_after_apply,error=REQUEST_TIMED_OUT,topic=orders,partition=0",
        "action=hold_markers,after=1,transactional_id=t",
        "action=error,error=LEADER_NOT_AVAILABLE,api=Metadata,topic=orders,partition=0",
        "action=error,error=TOPIC_AUTHORIZATION_FAILED,topic=orders,times=forever",
        "action=hold_response,api=EndTxn",
        "action=delay_response,ms=50,nth=2",
        "action=throttle,ms=50,times=3",
        "action=hold,nonempty=true,broker=1",
        "action=drop_request,client_id=fuzz",
        r#"{"action": "delay", "ms": 50, "client_id": "a, b"}"#,
        "exactly_once=orders:totals,by=header:id,group=g",
        r#"{"at_least_once": "orders:totals", "by": "json:/id"}"#,
        "until=records_committed,topic=orders,records=1,timeout_ms=5",
        "until=group_drained,group=g,topic=orders",
        "until=group_stable,group=g,members=1",
        "until=transaction_ended,transactional_id=t",
    ]
    .map(Vec::from)
    .into()
}
