#!/usr/bin/env bash
# Apache Kafka, the reference that ktrial is compared with. Needs Java 17 or later, and Maven.
set -euo pipefail

readonly VERSION=4.1.2
readonly CACHE=${KTRIAL_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/ktrial}
readonly JARS=$CACHE/kafka-$VERSION
readonly START_TIMEOUT_S=300
readonly JAVA=(
    java -XX:+UseSerialGC -Xmx1g -cp "$JARS/*"
    -Dorg.slf4j.simpleLogger.showDateTime=true
    -Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS
)

usage() {
    cat >&2 <<USAGE
Runs Apache Kafka $VERSION on loopback, with its data in a temporary directory.

usage: $0 run   [--port N] [--set NAME=VALUE]... -- COMMAND...
       $0 serve [--port N] [--set NAME=VALUE]...
       $0 tool  CLASS [ARGUMENT]...
       $0 fetch

  run    starts Kafka, runs COMMAND with KAFKA_BOOTSTRAP_SERVERS set, and exits with its status
  serve  prints the bootstrap address once Kafka is ready, and runs until it is signalled
  tool   runs one of Kafka's own tools, such as org.apache.kafka.tools.TopicCommand
  fetch  only downloads Kafka, and prints the directory of its jars

The port is a free one unless given. Downloads are kept in $CACHE (KTRIAL_CACHE).
USAGE
    exit 2
}

die() {
    echo "kafka.sh: $*" >&2
    exit 1
}

dependency() {
    echo "<dependency><groupId>$1</groupId><artifactId>$2</artifactId><version>$3</version></dependency>"
}

fetch() {
    command -v java >/dev/null || die "java is not on PATH; Kafka needs Java 17 or later"
    [[ -d $JARS ]] && return
    command -v mvn >/dev/null || die "mvn is not on PATH; Maven downloads Kafka"
    echo "kafka.sh: downloading Apache Kafka $VERSION to $JARS" >&2
    mkdir -p "$CACHE"
    local staging
    staging=$(mktemp -d "$CACHE/download.XXXXXX")
    mkdir "$staging/kafka-$VERSION"
    cat >"$staging/pom.xml" <<POM
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>ktrial</groupId><artifactId>reference</artifactId><version>0</version>
  <dependencies>
    $(dependency org.apache.kafka kafka_2.13 $VERSION)
    $(dependency org.apache.kafka kafka-tools $VERSION)
    $(dependency org.slf4j slf4j-simple 1.7.36)
  </dependencies>
</project>
POM
    # Kafka's tools bring Log4j's binding, which would compete with slf4j-simple.
    if ! mvn --batch-mode --quiet --file "$staging/pom.xml" \
        org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies \
        -DexcludeArtifactIds=log4j-slf4j-impl -DoutputDirectory="$staging/kafka-$VERSION" >&2; then
        rm -rf "$staging"
        die "Maven could not download Kafka"
    fi
    # One rename, so that nobody sees half a download. It fails only if another run got there first.
    mv "$staging/kafka-$VERSION" "$CACHE/" 2>/dev/null || [[ -d $JARS ]]
    rm -rf "$staging"
}

# Below the range from which the system gives ports to outgoing connections.
free_port() {
    local port
    while port=$((20000 + RANDOM % 12000)) && (: <"/dev/tcp/127.0.0.1/$port") 2>/dev/null; do :; done
    echo "$port"
}

write_settings() {
    local controller=127.0.0.1:$(free_port)
    cat <<SETTINGS
process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://$address,CONTROLLER://$controller
controller.listener.names=CONTROLLER
controller.quorum.voters=1@$controller
log.dirs=$home/data
offsets.topic.replication.factor=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
group.initial.rebalance.delay.ms=0
SETTINGS
    # In a properties file the last value wins.
    printf '%s\n' ${overrides[@]+"${overrides[@]}"}
}

die_with_log() {
    tail -n 40 "$home/kafka.log" >&2
    die "$1"
}

# Runs a command so that a signal to this script is handled at once, not after the command ends.
await() {
    # A background job would otherwise ignore Ctrl-C and lose its standard input.
    (trap - INT QUIT && exec "$@") <&0 &
    child=$!
    local status=0
    wait "$child" || status=$?
    child=
    return $status
}

# The data is about to be deleted, so an orderly shutdown would only take time.
stop() {
    [[ -z $child ]] || kill "$child" 2>/dev/null || true
    [[ -z $broker ]] || kill -KILL "$broker" 2>/dev/null || true
    wait 2>/dev/null
    rm -rf "$home"
}

start() {
    fetch
    child= broker=
    home=$(mktemp -d "${TMPDIR:-/tmp}/ktrial-kafka.XXXXXX")
    trap stop EXIT
    trap 'exit 129' HUP
    trap 'exit 130' INT
    trap 'exit 143' TERM

    write_settings >"$home/server.properties"
    await "${JAVA[@]}" -XX:TieredStopAtLevel=1 kafka.tools.StorageTool format \
        --cluster-id ktrialReferenceKafka0A --config "$home/server.properties" \
        </dev/null >"$home/kafka.log" 2>&1 || die_with_log "Kafka could not format its storage"

    "${JAVA[@]}" kafka.Kafka "$home/server.properties" >>"$home/kafka.log" 2>&1 &
    broker=$!
    local deadline=$((SECONDS + START_TIMEOUT_S))
    until grep -q 'Kafka Server started' "$home/kafka.log"; do
        kill -0 "$broker" 2>/dev/null || die_with_log "Kafka stopped while starting"
        ((SECONDS < deadline)) || die_with_log "Kafka was not ready after $START_TIMEOUT_S s"
        sleep 0.2
    done
}

# Sets `address`, `overrides` and `command`.
parse_options() {
    local port=0
    overrides=()
    while (($# > 0)) && [[ $1 != -- ]]; do
        case $1 in
        --port) [[ ${2-} =~ ^[0-9]+$ ]] && port=$2 || usage ;;
        --set) [[ ${2-} == ?*=* ]] && overrides+=("$2") || usage ;;
        *) usage ;;
        esac
        shift 2
    done
    command=("${@:2}")
    ((port != 0)) || port=$(free_port)
    address=127.0.0.1:$port
}

case ${1-} in
run)
    parse_options "${@:2}"
    ((${#command[@]} > 0)) || usage
    start
    export KAFKA_BOOTSTRAP_SERVERS=$address
    await "${command[@]}"
    ;;
serve)
    parse_options "${@:2}"
    ((${#command[@]} == 0)) || usage
    start
    echo "$address"
    echo "kafka.sh: Kafka $VERSION logs to $home/kafka.log" >&2
    wait "$broker" || die_with_log "Kafka stopped"
    ;;
tool)
    (($# > 1)) || usage
    fetch
    exec "${JAVA[@]}" -XX:TieredStopAtLevel=1 -Dorg.slf4j.simpleLogger.defaultLogLevel=warn "${@:2}"
    ;;
fetch)
    fetch
    echo "$JARS"
    ;;
*) usage ;;
esac
