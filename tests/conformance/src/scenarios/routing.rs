//! Which broker answers what, and placing topics.

use serde_json::json;

use super::acts::Act::*;
use super::scenarios;
use super::stage::{Request, items, number};
use super::steps::*;

scenarios! {
    async fn every_broker_has_the_same_metadata(stage) {
        stage.create(&[&[1, 2], &[2, 3], &[3, 1]], &[]).await?;
        for broker in 1..=3 {
            stage.ask(metadata(broker)).await?;
        }
        stage.reach(ThirdStopped).await?;
        for version in [0, 4, 7, 13] {
            stage.ask(metadata(2).in_version(version)).await?;
        }
    }

    async fn the_cluster_lists_its_running_brokers(stage) {
        for act in [AllUp, ThirdStopped, SecondStopped, ThirdBack, SecondBack] {
            stage.reach(act).await?;
            let describe = Request::new(1, "DescribeCluster", 2, json!({}));
            stage.ask(describe.clone()).await?;
            stage.ask(describe.with("/include_fenced_brokers", true)).await?;
        }
    }

    async fn only_the_leader_takes_writes(stage) {
        stage.create(&[&[2, 3]], &[]).await?;
        for broker in [1, 3, 2] {
            for version in [9, 10] {
                stage.ask(produce(broker, &["a"]).in_version(version)).await?;
            }
        }
    }

    async fn a_follower_serves_fetches_from_version_11(stage) {
        stage.create(&[&[2, 3]], &[]).await?;
        stage.ask(metadata(1)).await?;
        stage.ask(produce(2, &["a", "b"])).await?;
        stage.read_up_to(3, 2).await?;
        for broker in [3, 1] {
            for version in [10, 11, 16] {
                let request = fetch(broker, 0).with("/topics/0/topic_id", TOPIC_ID);
                stage.ask(request.in_version(version)).await?;
            }
            stage.ask(fetch(broker, 3)).await?;
        }
    }

    async fn only_the_leader_looks_up_and_deletes_records(stage) {
        stage.create(&[&[2, 3]], &[]).await?;
        stage.ask(produce(2, &["a"])).await?;
        stage.read_up_to(3, 1).await?;
        for broker in [1, 3, 2] {
            stage.ask(list_offsets(broker, LATEST)).await?;
            stage.ask(end_of_epoch(broker, 0)).await?;
            stage.ask(describe_producers(broker)).await?;
            stage.ask(delete_records(broker, 1)).await?;
        }
    }

    async fn coordinators_follow_their_partitions(stage) {
        let ids = [1, 2, 3].map(|broker| stage.id_on(broker, "id"));
        for act in [AllUp, ThirdStopped, SecondStopped, ThirdBack, SecondBack, CoordinatorsBack] {
            stage.reach(act).await?;
            for key_type in [0, 1] {
                let fields = json!({"key_type": key_type, "coordinator_keys": ids});
                stage.ask(Request::new(1, "FindCoordinator", 4, fields)).await?;
            }
            stage.ask(find_coordinator(1, &ids[2])).await?;
        }
    }

    async fn only_its_coordinator_serves_a_group(stage) {
        stage.create(&[&[1]], &[]).await?;
        let group = stage.id_on(2, "g");
        stage.ask(commit_offset(2, &group, 1)).await?;
        stage.ask(commit_offset(3, &group, 2)).await?;
        stage.ask(fetch_offset(3, &group)).await?;
        let member = json!({"group_id": group, "member_id": "m"});
        let join = json!({"group_id": group, "session_timeout_ms": 60_000, "protocol_type": "x", "protocols": [{"name": "y"}]});
        let topics = json!([{"name": TOPIC, "partitions": [{}]}]);
        for (api, version, fields) in [
            ("JoinGroup", 9, join),
            ("SyncGroup", 4, member.clone()),
            ("Heartbeat", 4, member.clone()),
            ("LeaveGroup", 2, member),
            ("ConsumerGroupHeartbeat", 1, json!({"group_id": group, "member_id": "m", "member_epoch": 1})),
            ("DescribeGroups", 6, json!({"groups": [group]})),
            ("ConsumerGroupDescribe", 1, json!({"group_ids": [group]})),
            ("OffsetDelete", 0, json!({"group_id": group, "topics": topics})),
            ("DeleteGroups", 2, json!({"groups_names": [group]})),
        ] {
            stage.ask(Request::new(3, api, version, fields)).await?;
        }
        for broker in [2, 3] {
            stage.ask(Request::new(broker, "ListGroups", 5, json!({}))).await?;
        }
    }

    async fn a_topic_cannot_have_more_replicas_than_there_are_brokers(stage) {
        let create = |replicas: i16| {
            let topic = json!({"name": TOPIC, "num_partitions": 1, "replication_factor": replicas});
            Request::new(1, "CreateTopics", 4, json!({"topics": [topic], "validate_only": true}))
        };
        for act in [AllUp, ThirdStopped, SecondStopped] {
            stage.reach(act).await?;
            stage.ask(create(3)).await?;
            stage.ask(create(4)).await?;
        }
    }

    async fn a_topic_may_have_a_replica_on_a_stopped_broker(stage) {
        stage.reach(ThirdStopped).await?;
        stage.ask(create_topic(&[&[3]], &[])).await?;
        stage.ask(create_topic(&[&[1, 4]], &[])).await?;
        stage.create(&[&[3, 1]], &[]).await?;
        stage.ask(metadata(1)).await?;
        stage.ask(produce(1, &["a"])).await?;
        stage.reach(ThirdBack).await?;
        stage.ask(metadata(1)).await?;
        stage.read_up_to(3, 1).await?;
    }

    async fn partitions_are_added_while_a_broker_is_stopped(stage) {
        stage.create(&[&[1, 3]], &[]).await?;
        stage.reach(ThirdStopped).await?;
        for replicas in [&[1][..], &[3, 3], &[3, 2]] {
            let topic = json!({"name": TOPIC, "count": 2, "assignments": [{"broker_ids": replicas}]});
            let fields = json!({"topics": [topic], "timeout_ms": 60_000});
            stage.ask(Request::new(1, "CreatePartitions", 3, fields)).await?;
        }
        stage.ask_until(metadata(2), |it| items(&it["topics"][0]["partitions"]).len() == 2).await?;
    }

    async fn a_topic_is_replaced_while_a_replica_is_stopped(stage) {
        stage.create(&[&[3, 1]], &[]).await?;
        stage.ask(produce(3, &["a", "b"])).await?;
        stage.reach(ThirdStopped).await?;
        let fields = json!({"topic_names": [TOPIC], "timeout_ms": 60_000});
        stage.ask(Request::new(1, "DeleteTopics", 5, fields)).await?;
        wait_a_while().await;
        stage.create(&[&[1, 3]], &[]).await?;
        stage.ask(produce(1, &["c"])).await?;
        stage.reach(ThirdBack).await?;
        stage.ask(metadata(3)).await?;
        stage.read_up_to(3, 1).await?;
    }

    async fn deleted_records_stay_deleted_under_a_new_leader(stage) {
        stage.create(&[&[2, 3, 1]], &[]).await?;
        for value in ["a", "b", "c"] {
            stage.ask(produce(2, &[value])).await?;
        }
        stage.ask(delete_records(2, 1)).await?;
        stage.reach(ThirdStopped).await?;
        stage.ask(delete_records(2, 2)).await?;
        stage.reach(SecondStopped).await?;
        stage.ask(list_offsets(1, EARLIEST)).await?;
        stage.ask(fetch(1, 1)).await?;
        stage.reach(ThirdBack).await?;
        stage.ask_until(fetch(3, 2), |it| number(&fetched(it)["log_start_offset"]) == 2).await?;
    }

    async fn a_topics_settings_have_synonyms(stage) {
        stage.create(&[&[2]], &[("flush.ms", "1000"), ("preallocate", "false")]).await?;
        stage.ask(describe_configs(3).with("/include_synonyms", true)).await?;
    }

    async fn a_codecs_frames_are_checked(stage) {
        stage.create(&[&[1, 2]], &[]).await?;
        for (codec, flaw) in
            [("lz4", "linked blocks"), ("zstd", "frame checksum"), ("zstd", "skippable frame")]
        {
            let batch = json!({"values": ["a"], "codec": codec, "flaw": flaw});
            stage.ask(produce(1, &[]).with(BATCH, batch)).await?;
        }
        stage.read_up_to(2, 1).await?;
    }

    async fn patterns_have_the_syntax_of_re2(stage) {
        let id = stage.id_on(1, "a.b_");
        let fields = json!({"transactional_id": id, "transaction_timeout_ms": 60_000});
        stage.ask(Request::new(1, "InitProducerId", 4, fields)).await?;
        for pattern in [
            r".*\Qa.b\E.*", r".*\Qa*", r"[\w-.]+", r"[\d-z]+", r"\pL+.*", r"[\p{Ll}\pN\pP]+",
            r"\P{Lu}+", r"\p{^L}.*", r"\p{Latin}\p{Common}.*", r"\p{Alpha}.*", r"\pX", r"(?x)s .*",
            r"(?i)S.*", r"(?i:S).*", r"(?-i)S.*", r"(?U).*", r"s**", r".*?", r".*+", r".{2}{3}",
            r".{1,1000}", r".{1001}", r".{2,1}", r"s{,1}.*", r".*{", r"*", r"(?P<n>s).*",
            r"(?<n>s)(?<n>.*)", r"(?=s).*", r"(s)\1", r"\163.*", r"\x73.*", r"\x{73}.*", r"\As.*\z",
            r"s.*\Z", r"\<?s.*", r"[]s].*", r"[^]].*", r"[s&&t].*", r"[[s].*", r"[[:alpha:]].*",
            r"[[:letter:]]", r"[z-a]", r"[s", r"s)(", r"s|", r"s\", r"\e",
        ] {
            let fields = json!({"transactional_id_pattern": pattern});
            stage.ask(Request::new(1, "ListTransactions", 2, fields)).await?;
        }
    }
}
