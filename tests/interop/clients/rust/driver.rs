//! Drives ktrial-client. harness/driver.py and the tests that use it define the commands.

use std::time::Duration;

use ktrial_client::{
    Client, Compression, Consumer, GroupProtocol, Message, OffsetReset, Record, Sasl, Tls,
    TopicPartition,
};
use ktrial_pipeline::{Event, Inlet, KafkaInlet, KafkaOutlet, Outlet};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

struct Driver {
    client: Client,
    consumer: Option<Consumer>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let bootstrap = std::env::args().nth(1).ok_or("give the bootstrap address")?;
    let mut driver = Driver { client: Client::new(bootstrap), consumer: None };
    for line in std::io::stdin().lines() {
        match driver.execute(&line?.split(' ').collect::<Vec<_>>()).await {
            Ok(words) => println!("ok {}", words.join(" ")),
            Err(error) => println!("error {error}"),
        }
    }
    Ok(())
}

impl Driver {
    async fn execute(&mut self, words: &[&str]) -> Result<Vec<String>> {
        let reader = self.client.consumer().offset_reset(OffsetReset::Earliest);
        match *words {
            ["tls", folder] => {
                self.client = self.client.clone().tls(Tls::trusting(format!("{folder}/ca.pem"))?);
            }
            ["login", user, password] => {
                self.client = self.client.clone().sasl(Sasl::scram_sha_512(user, password));
            }
            ["write", topic, codec, value, ref keys @ ..] => {
                return self.write(topic, codec, value, keys).await;
            }
            ["assign", topic, "read_committed"] => {
                self.consumer = Some(reader.assign([TopicPartition::new(topic, 0)]).await?);
            }
            ["poll"] => {
                let consumer = self.consumer.as_mut().ok_or("assign first")?;
                return Ok(consumer.poll().await?.iter().map(word).collect());
            }
            ["join", group, topic, protocol] => {
                let member = reader.group(group).protocol(protocol_named(protocol)?);
                let member = member.heartbeat_interval(Duration::from_millis(100));
                let mut member = member.subscribe([topic]).await?;
                tokio::spawn(async move { while member.poll().await.is_ok() {} });
            }
            ["put", topic, body, ref host @ ..] => {
                let mut inlet = KafkaInlet::new(self.client.producer().connect().await?, topic);
                let mut put = inlet.begin();
                put.put(
                    host.iter()
                        .fold(Event::new(body.to_owned()), |it, host| it.header("host", host)),
                )?;
                put.commit().await?;
            }
            ["take", topic] => {
                return take(KafkaOutlet::new(reader.group(topic).subscribe([topic]).await?)?)
                    .await;
            }
            _ => return Err("unknown command".into()),
        }
        Ok(Vec::new())
    }

    async fn write(
        &self,
        topic: &str,
        codec: &str,
        value: &str,
        keys: &[&str],
    ) -> Result<Vec<String>> {
        let producer = self.client.producer().compression(codec_named(codec)?);
        let mut producer = producer.connect_transactional(topic).await?;
        let mut transaction = producer.begin().await?;
        for &key in keys {
            transaction.send(Record::to(topic).key(key.to_owned()).value(value.to_owned())).await?;
        }
        transaction.commit().await?;
        Ok(Vec::new())
    }
}

async fn take(mut outlet: KafkaOutlet) -> Result<Vec<String>> {
    let mut take = outlet.begin();
    let Event { body, mut headers, .. } = loop {
        if let Some(event) = take.take().await? {
            break event;
        }
    };
    take.commit().await?;
    outlet.close().await?;
    Ok([String::from_utf8(body.into())?].into_iter().chain(headers.remove("host")).collect())
}

fn word(message: &Message) -> String {
    let [key, value] = [message.key(), message.value()]
        .map(|bytes| String::from_utf8_lossy(bytes.map_or(&[], |bytes| bytes)));
    format!("{}:{key}:{value}", message.offset())
}

fn codec_named(name: &str) -> Result<Compression> {
    Ok(match name {
        "none" => Compression::None,
        "gzip" => Compression::Gzip,
        "snappy" => Compression::Snappy,
        "lz4" => Compression::Lz4,
        "zstd" => Compression::Zstd,
        _ => return Err("unknown codec".into()),
    })
}

fn protocol_named(name: &str) -> Result<GroupProtocol> {
    Ok(match name {
        "range" => GroupProtocol::Range,
        "cooperative-sticky" => GroupProtocol::CooperativeSticky,
        "consumer" => GroupProtocol::Consumer,
        _ => return Err("unknown protocol".into()),
    })
}
