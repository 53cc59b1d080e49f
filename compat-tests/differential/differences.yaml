# Every way in which Sluice's replies differ from Apache Kafka's.
#
# `where`, `what` and `why` become a row of docs/kafka-support.md. Each line of `match` is a
# pattern, in which * stands for anything, for differences as the test prints them:
#
#   scenario/case: API field: Kafka's => Sluice's

- where: ApiVersions
  what: Delegation tokens and streams groups (KIP-1071) are not served.
  why: Sluice signs tokens of its own, which Kafka clients present with OAUTHBEARER, and has no streams groups.
  match:
    - "cluster/versions: ApiVersions ApiKeys[38]: present => absent"
    - "cluster/versions: ApiVersions ApiKeys[39]: present => absent"
    - "cluster/versions: ApiVersions ApiKeys[40]: present => absent"
    - "cluster/versions: ApiVersions ApiKeys[41]: present => absent"
    - "cluster/versions: ApiVersions ApiKeys[88]: present => absent"
    - "cluster/versions: ApiVersions ApiKeys[89]: present => absent"
    - "cluster/versions: ApiVersions ApiKeys[93]: present => absent"
    - "group-configs/all: DescribeConfigs Resources[g].Configs[streams.*]: present => absent"
    - "group-configs/streams.*: IncrementalAlterConfigs *.ErrorCode: NONE => INVALID_CONFIG"

- where: ApiVersions
  what: The APIs for a broker's disks, the KRaft quorum and the share coordinator are not served.
  why: They manage Kafka's own internals.
  match:
    - "cluster/versions: ApiVersions ApiKeys[34]: present => absent"
    - "cluster/versions: ApiVersions ApiKeys[55]: present => absent"
    - "cluster/versions: ApiVersions ApiKeys[64]: present => absent"
    - "cluster/versions: ApiVersions ApiKeys[80]: present => absent"
    - "cluster/versions: ApiVersions ApiKeys[81]: present => absent"
    - "cluster/versions: ApiVersions ApiKeys[83]: present => absent"
    - "cluster/versions: ApiVersions ApiKeys[84]: present => absent"
    - "cluster/versions: ApiVersions ApiKeys[85]: present => absent"
    - "cluster/versions: ApiVersions ApiKeys[86]: present => absent"
    - "cluster/versions: ApiVersions ApiKeys[87]: present => absent"
    - "cluster/versions: ApiVersions ApiKeys[94]: present => absent"

- where: ApiVersions
  what: "These versions are not served: OffsetCommit 10, OffsetFetch 10, ApiVersions 5, AddPartitionsToTxn 4 and 5, WriteTxnMarkers 2, TxnOffsetCommit 6, DescribeLogDirs 5 and DeleteGroups 3."
  why: Clients fall back to the version before. AddPartitionsToTxn 4 and 5 are for brokers.
  match:
    - "cluster/versions: ApiVersions ApiKeys[8].MaxVersion: 10 => 9"
    - "cluster/versions: ApiVersions ApiKeys[9].MaxVersion: 10 => 9"
    - "cluster/versions: ApiVersions ApiKeys[18].MaxVersion: 5 => 4"
    - "cluster/versions: ApiVersions ApiKeys[24].MaxVersion: 5 => 3"
    - "cluster/versions: ApiVersions ApiKeys[27].MaxVersion: 2 => 1"
    - "cluster/versions: ApiVersions ApiKeys[28].MaxVersion: 6 => 5"
    - "cluster/versions: ApiVersions ApiKeys[35].MaxVersion: 5 => 4"
    - "cluster/versions: ApiVersions ApiKeys[42].MaxVersion: 3 => 2"

- where: ApiVersions
  what: A client's name and version are not checked for their form.
  why: Sluice makes no metric names of them.
  match:
    - "cluster/bad software name: ApiVersions ErrorCode: INVALID_REQUEST => NONE"

- where: Features
  what: There are only `group.version`, `share.version` and `transaction.version`, each with one level that cannot be changed.
  why: That level serves the clients of the lower ones too. The other features are of KRaft, replicas and streams groups.
  match:
    - "cluster/versions: ApiVersions *Features[eligible.leader.replicas.version]: present => absent"
    - "cluster/versions: ApiVersions *Features[kraft.version]: present => absent"
    - "cluster/versions: ApiVersions *Features[metadata.version]: present => absent"
    - "cluster/versions: ApiVersions *Features[streams.version]: present => absent"
    - "cluster/versions: ApiVersions SupportedFeatures[*]: absent => present"
    - "cluster/versions: ApiVersions SupportedFeatures[*].MinVersion: 0 => *"
    - "cluster/downgrade: UpdateFeatures ErrorCode: NONE => INVALID_UPDATE_VERSION"

- where: Share groups
  what: "`share.version` is 1, not 2, and the configs of dead-letter topics are refused."
  why: A share group has no dead-letter topic.
  match:
    - "cluster/versions: ApiVersions *Features[share.version].*: 2 => 1"
    - "*configs/errors.deadletterqueue.*: IncrementalAlterConfigs *.ErrorCode: NONE => INVALID_CONFIG"

- where: CreateTopics
  what: Any replication factor is accepted, and so is an assignment to brokers that do not exist.
  why: The quorum of bookies decides on copies, and slots place partitions.
  match:
    - "topics/more replicas than brokers: CreateTopics *.ErrorCode: INVALID_REPLICATION_FACTOR => NONE"
    - "topics/unknown broker: CreateTopics *.ErrorCode: INVALID_REPLICA_ASSIGNMENT => NONE"

- where: CreateTopics
  what: Two names may differ only in `.` and `_`.
  why: They collide only in the names of Kafka's metrics.
  match:
    - "topics/dot and underscore: CreateTopics *.ErrorCode: INVALID_TOPIC_EXCEPTION => NONE"

- where: CreateTopics
  what: A topic that is only validated gets the zero id. Kafka gives a random one.
  why: No topic will have that id.
  match:
    - "topics/only validate: CreateTopics *.TopicID: an id => zero"
    - "topics/defaults: CreateTopics *.TopicID: an id => zero"

- where: Metadata
  what: The request that creates a topic already describes it.
  why: The topic exists by then, so the client need not ask again.
  match:
    - "topics/auto-creation: Metadata Topics[auto].ErrorCode: UNKNOWN_TOPIC_OR_PARTITION => NONE"

- where: Repeated items
  what: CreateTopics, CreatePartitions and DeleteTopics refuse each mention of a repeated topic, where Kafka refuses it once. ListOffsets answers each, where Kafka refuses. DescribeConfigs answers once, where Kafka answers each.
  why: Replies follow their requests item for item, except where a few bytes would ask for kilobytes again.
  match:
    - "topics/twice: * Topics[*+1]: absent => present"
    - "fetch/twice: ListOffsets Topics[t].Partitions[0+1]: absent => present"
    - "fetch/twice: ListOffsets Topics[t].Partitions[0].ErrorCode: INVALID_REQUEST => NONE"
    - "configs/twice: DescribeConfigs Resources[t+1]: present => absent"

- where: Topic configs
  what: "These defaults differ: `max.message.bytes` is 5 MiB, `segment.ms` 4 h, `remote.copy.lag.ms` 1 h, and `message.timestamp.after.max.ms` has no limit."
  why: A topic has one set of policies for both protocols, and these are Pulsar's defaults or Sluice's own.
  match:
    - "*.Configs[max.message.bytes].Value: 1048588 => 5242880"
    - "*.Configs[segment.ms].Value: 604800000 => 14400000"
    - "*.Configs[remote.copy.lag.ms].Value: 0 => 3600000"
    - "*.Configs[message.timestamp.after.max.ms].Value: 3600000 => 9223372036854775807"
    - "produce/far in the future: Produce *.ErrorCode: INVALID_TIMESTAMP => NONE"

- where: Topic configs
  what: A batch may have at most 64 MiB, as sent and decompressed, and `max.decompressed.message.bytes` cannot be lowered.
  why: Every batch is checked to its last record, in bounded memory.
  match:
    - "*.Configs[max.decompressed.message.bytes].Value: 2147483639 => 67108864"
    - "configs/max.decompressed.message.bytes=1000: IncrementalAlterConfigs *.ErrorCode: NONE => INVALID_CONFIG"
    - "configs/max.message.bytes=100000000: IncrementalAlterConfigs *.ErrorCode: NONE => INVALID_CONFIG"

- where: Topic configs
  what: A `compression.type` other than `producer` is refused, and so is `remote.log.delete.on.disable=true`.
  why: Batches are stored as they came, and turning offload off deletes nothing. Sluice accepts no setting that it would not honour.
  match:
    - "configs/compression.type=gzip: IncrementalAlterConfigs *.ErrorCode: NONE => INVALID_CONFIG"
    - "configs/remote.log.delete.on.disable=true: IncrementalAlterConfigs *.ErrorCode: NONE => INVALID_CONFIG"

- where: Topic configs
  what: A `retention.bytes` below −1 and a `max.message.bytes` of 0 are refused.
  why: The first says no more than −1, and the second would refuse every batch.
  match:
    - "configs/retention.bytes=-5: IncrementalAlterConfigs *.ErrorCode: NONE => INVALID_CONFIG"
    - "configs/max.message.bytes=0: IncrementalAlterConfigs *.ErrorCode: NONE => INVALID_CONFIG"

- where: Topic configs
  what: The source of `min.insync.replicas` is the default, not a config of the cluster.
  why: Kafka's controller sets it for its eligible leader replicas. Here the ack quorum decides.
  match:
    - "*.Configs[min.insync.replicas].Source: 3 => 5"

- where: Broker configs
  what: A gateway describes only the configs that are true of it, those that cannot change as static, and retention in milliseconds.
  why: Most of Kafka's are about its own disks, threads and replicas.
  match:
    - "broker-configs/known: DescribeConfigs *.Configs[num.replica.alter.log.dirs.threads]: present => absent"
    - "broker-configs/known: DescribeConfigs *.Source: 5 => 4"
    - "broker-configs/known: DescribeConfigs *.Configs[log.retention.ms].Value: null => 604800000"

- where: Broker configs
  what: The defaults of topics can be altered only for the whole cluster. Unknown configs, and those that come from flags, cannot be altered.
  why: Partitions move freely among gateways, and Sluice accepts no setting that it would not honour.
  match:
    - "broker-configs/log.retention.bytes=1000: IncrementalAlterConfigs *.ErrorCode: NONE => INVALID_REQUEST"
    - "broker-configs/no.such=1: IncrementalAlterConfigs *.ErrorCode: NONE => INVALID_REQUEST"
    - "broker-configs/max.connections=100: IncrementalAlterConfigs *.ErrorCode: NONE => INVALID_REQUEST"

- where: Broker configs
  what: Loggers and client metrics are not resources.
  why: A flag sets the log's level, and Sluice collects no metrics from clients.
  match:
    - "broker-configs/loggers: DescribeConfigs *.ErrorCode: NONE => INVALID_REQUEST"
    - "broker-configs/client metrics: DescribeConfigs *.ErrorCode: NONE => INVALID_REQUEST"
    - "configs/all: ListConfigResources ConfigResources[1+1]: present => absent"
    - "configs/all: ListConfigResources ConfigResources[1].Type: 8 => 4"

- where: Produce
  what: Versions 0 to 2 get `UNSUPPORTED_VERSION`. Kafka closes the connection.
  why: Both list them only so that librdkafka compresses, and an error says why.
  match:
    - "produce/plain: Produce connection: closed => open"

- where: Produce
  what: A refusal has no log start offset, and names the record at fault in its message instead of in a list.
  why: Clients use the start only with `UNKNOWN_PRODUCER_ID`, which is never sent. The whole batch fails either way.
  match:
    - "produce/*: Produce *.LogStartOffset: 0 => -1"
    - "txn-v1/outside the transaction: Produce *.LogStartOffset: 0 => -1"
    - "produce/*: Produce *.ErrorRecords[#]: present => absent"

- where: Produce
  what: An unknown codec, and a compressed batch whose offsets are out of step, get errors of their own. Kafka says `UNKNOWN_SERVER_ERROR`.
  why: An error names its cause.
  match:
    - "produce/unknown codec: Produce *.ErrorCode: UNKNOWN_SERVER_ERROR => UNSUPPORTED_COMPRESSION_TYPE"
    - "produce/offsets out of step: Produce *.ErrorCode: UNKNOWN_SERVER_ERROR => INVALID_RECORD"

- where: Produce
  what: A batch that claims to have append time is refused on any topic. Kafka takes it on a topic with `CreateTime`.
  why: Only the log may give that time.
  match:
    - "produce/claims append time: Produce *.ErrorCode: NONE => INVALID_TIMESTAMP"

- where: Produce
  what: On a topic with `CreateTime`, the reply to a duplicate has the append time −1, as the first had. Kafka gives the batch's largest timestamp.
  why: The protocol says −1 for such a topic.
  match:
    - "* again: Produce *.LogAppendTime: past* => -1"

- where: Fetch
  what: A session that names topics by id gets `UNKNOWN_TOPIC_ID` for one that was deleted. Kafka says `UNKNOWN_TOPIC_OR_PARTITION`.
  why: That is the answer without a session, and clients refresh their metadata on either.
  match:
    - "sessions/deleted: Fetch *.ErrorCode: UNKNOWN_TOPIC_OR_PARTITION => UNKNOWN_TOPIC_ID"

- where: Consumer groups
  what: While a group is not stable, its members are told a shorter heartbeat interval.
  why: A freed partition is taken up at once, not an interval later.
  match:
    - "consumer/*: ConsumerGroupHeartbeat HeartbeatIntervalMillis: *000 => *"

- where: Consumer groups
  what: A heartbeat with the member's previous epoch is told its assignment again.
  why: It shows that a reply was lost, and that reply may have had the assignment.
  match:
    - "consumer/previous epoch: ConsumerGroupHeartbeat Assignment: null => present"

- where: Share groups
  what: A group's epochs are lower.
  why: A first heartbeat has its assignment. Kafka spends epochs on setting up partitions in the background.
  match:
    - "share/settled: ShareGroupHeartbeat MemberEpoch: * => 1"
    - "share/one member: ShareGroupDescribe *Epoch: * => 1"

- where: Share groups
  what: A reply without a leader hint has −1 for the leader and its epoch. Kafka leaves them 0.
  why: The protocol says −1, and 0 could be a broker.
  match:
    - "share/*.CurrentLeader.Leader*: 0 => -1"

- where: Share groups
  what: A ShareAcknowledge that closes a session answers for a partition that it names without acknowledgements.
  why: Replies follow their requests item for item.
  match:
    - "share/close: ShareAcknowledge Topics[t]: absent => present"

- where: Transactions
  what: A partition that was added to a transaction, and got no record from it, gets no marker.
  why: There is nothing in it to end.
  match:
    - "txn-v1/nothing written: ListOffsets *.Offset: 1 => 0"

- where: DescribeProducers
  what: A producer's last timestamp is when its last batch was appended, not that batch's own.
  why: Producers expire by the gateway's clock, which a client cannot set.
  match:
    - "*: DescribeProducers *.LastTimestamp: past* => now"

- where: Client quotas
  what: "`request_percentage`, `controller_mutation_rate` and the quotas of IP addresses are refused."
  why: Sluice limits bytes, messages and connections, and accepts no setting that it would not honour.
  match:
    - "quotas/not enforced: AlterClientQuotas *.ErrorCode: NONE => INVALID_REQUEST"

- where: SCRAM credentials
  what: A salted password of the wrong length is refused.
  why: No password could log in with it.
  match:
    - "scram/unusable: AlterUserSCRAMCredentials *.ErrorCode: NONE => UNACCEPTABLE_CREDENTIAL"
