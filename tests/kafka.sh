#!/usr/bin/env bash
# Apache Kafka, the reference that ktrial is compared with. Needs Java 17 or later, and Maven.
set -euo pipefail

readonly VERSION=${KAFKA_VERSION:-4.1.2}
readonly CACHE=${KTRIAL_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/ktrial}
readonly JARS=$CACHE/kafka-$VERSION
readonly TIMEOUT_S=300
readonly JAVA=(
    java -XX:+UseSerialGC -Xmx1g -cp "$JARS/*"
    -Dorg.slf4j.simpleLogger.showDateTime=true
    -Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS
)

usage() {
    cat >&2 <<USAGE
Runs Apache Kafka $VERSION on loopback, with its data in a temporary directory.

usage: $0 run   [--brokers N] [--port N] [--set NAME=VALUE]... -- COMMAND...
       $0 serve [--brokers N] [--port N] [--set NAME=VALUE]...
       $0 stop  BROKER
       $0 start BROKER
       $0 tool  CLASS [ARGUMENT]...
       $0 fetch

  run    starts Kafka, runs COMMAND with KAFKA_BOOTSTRAP_SERVERS set, and exits with its status
  serve  prints the bootstrap address once Kafka is ready, and runs until it is signalled
  stop   shuts a broker down in an orderly way; for COMMAND, which has KAFKA_DIRECTORY set
  start  starts that broker again, and returns once it is ready
  tool   runs one of Kafka's own tools, such as org.apache.kafka.tools.TopicCommand
  fetch  only downloads Kafka, and prints the directory of its jars

Brokers count from 1, and broker 1 is also the controller. Their ports are free ones unless the first
is given. Downloads are kept in $CACHE (KTRIAL_CACHE).
KAFKA_VERSION chooses another release, such as 3.9.1.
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
        -DexcludeArtifactIds=log4j-slf4j-impl,slf4j-reload4j -DoutputDirectory="$staging/kafka-$VERSION" >&2; then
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
    local node=$1 replicas=$((brokers < 3 ? brokers : 3))
    local roles=broker listeners=PLAINTEXT://${addresses[node - 1]}
    ((node > 1)) || roles+=,controller listeners+=,CONTROLLER://$controller
    cat <<SETTINGS
process.roles=$roles
node.id=$node
listeners=$listeners
controller.listener.names=CONTROLLER
controller.quorum.voters=1@$controller
log.dirs=$home/$node/data
offsets.topic.replication.factor=$replicas
transaction.state.log.replication.factor=$replicas
transaction.state.log.min.isr=$((replicas / 2 + 1))
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
group.initial.rebalance.delay.ms=0
SETTINGS
    # In a properties file the last value wins.
    printf '%s\n' ${overrides[@]+"${overrides[@]}"}
}

die_with_log() {
    tail -n 40 "$home/$1/kafka.log" >&2
    die "broker $1 $2"
}

# A broker that an earlier call of this script started may have nobody to reap it.
is_running() {
    [[ -f $home/$1/pid && $(ps -o stat= -p "$(<"$home/$1/pid")") == [!Z]* ]]
}

launch() {
    local flags=()
    # Several brokers would spend more time compiling than it saves them.
    [[ ! -d $home/2 ]] || flags+=(-XX:TieredStopAtLevel=1)
    : >"$home/$1/kafka.log"
    "${JAVA[@]}" ${flags[@]+"${flags[@]}"} kafka.Kafka "$home/$1/server.properties" \
        >>"$home/$1/kafka.log" 2>&1 &
    echo $! >"$home/$1/pid"
}

await_ready() {
    local deadline=$((SECONDS + TIMEOUT_S))
    until grep -q 'Kafka Server started' "$home/$1/kafka.log"; do
        is_running "$1" || die_with_log "$1" "stopped while starting"
        ((SECONDS < deadline)) || die_with_log "$1" "was not ready after $TIMEOUT_S s"
        sleep 0.2
    done
}

shut_down() {
    local deadline=$((SECONDS + TIMEOUT_S))
    kill "$(<"$home/$1/pid")"
    while is_running "$1"; do
        ((SECONDS < deadline)) || die_with_log "$1" "had not stopped after $TIMEOUT_S s"
        sleep 0.2
    done
    rm "$home/$1/pid"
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
clean_up() {
    [[ -z $child ]] || kill "$child" 2>/dev/null || true
    local node
    for ((node = 1; node <= brokers; node++)); do
        ! is_running "$node" || kill -KILL "$(<"$home/$node/pid")" || true
    done
    wait 2>/dev/null
    rm -rf "$home"
}

start_cluster() {
    fetch
    child=
    home=$(mktemp -d "${TMPDIR:-/tmp}/ktrial-kafka.XXXXXX")
    trap clean_up EXIT
    trap 'exit 129' HUP
    trap 'exit 130' INT
    trap 'exit 143' TERM

    local node controller=127.0.0.1:$(free_port)
    for ((node = 1; node <= brokers; node++)); do
        mkdir "$home/$node"
        write_settings "$node" >"$home/$node/server.properties"
        await "${JAVA[@]}" -XX:TieredStopAtLevel=1 kafka.tools.StorageTool format \
            --cluster-id ktrialReferenceKafka0A --config "$home/$node/server.properties" \
            </dev/null >"$home/$node/kafka.log" 2>&1 ||
            die_with_log "$node" "could not format its storage"
    done
    for ((node = 1; node <= brokers; node++)); do launch "$node"; done
    for ((node = 1; node <= brokers; node++)); do await_ready "$node"; done
}

# Sets `brokers`, `addresses`, `bootstrap`, `overrides` and `command`.
parse_options() {
    local port=0 index
    brokers=1 addresses=() overrides=()
    while (($# > 0)) && [[ $1 != -- ]]; do
        case $1 in
        --brokers) [[ ${2-} == [1-9] ]] && brokers=$2 || usage ;;
        --port) [[ ${2-} =~ ^[0-9]+$ ]] && port=$2 || usage ;;
        --set) [[ ${2-} == ?*=* ]] && overrides+=("$2") || usage ;;
        *) usage ;;
        esac
        shift 2
    done
    command=("${@:2}")
    for ((index = 0; index < brokers; index++)); do
        addresses+=("127.0.0.1:$((port == 0 ? $(free_port) : port + index))")
    done
    bootstrap=$(IFS=, && echo "${addresses[*]}")
}

# Sets `home` to the directory of the cluster that a command runs against.
find_broker() {
    (($# == 1)) || usage
    home=${KAFKA_DIRECTORY-}
    [[ -n $home && $1 == [1-9] && -d $home/$1 ]] || die "KAFKA_DIRECTORY has no broker $1"
}

case ${1-} in
run)
    parse_options "${@:2}"
    ((${#command[@]} > 0)) || usage
    start_cluster
    export KAFKA_BOOTSTRAP_SERVERS=$bootstrap KAFKA_DIRECTORY=$home
    await "${command[@]}"
    ;;
serve)
    parse_options "${@:2}"
    ((${#command[@]} == 0)) || usage
    start_cluster
    echo "$bootstrap"
    echo "kafka.sh: Kafka $VERSION has its logs in KAFKA_DIRECTORY=$home" >&2
    wait "$(<"$home/1/pid")" || die_with_log 1 "stopped"
    ;;
stop)
    find_broker "${@:2}"
    is_running "$2" || die "broker $2 is not running"
    shut_down "$2"
    ;;
start)
    find_broker "${@:2}"
    ! is_running "$2" || die "broker $2 is already running"
    launch "$2"
    await_ready "$2"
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
