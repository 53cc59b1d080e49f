package kafkaproto

import (
	"maps"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/auth"
)

// accessCases has the rights that Kafka asks for, for every API.
func accessCases() map[kmsg.Key][]accessCase {
	cases := dataCases()
	for _, more := range []map[kmsg.Key][]accessCase{groupCases(), shareCases(), txnCases(), topicCases(), configCases(), clusterCases(), securityCases()} {
		maps.Copy(cases, more)
	}
	return cases
}

func onTopic(op auth.Operation) need   { return needs(op, auth.TopicKind) }
func onGroup(op auth.Operation) need   { return needs(op, auth.GroupKind) }
func onTxn(op auth.Operation) need     { return needs(op, auth.TransactionalIDKind) }
func onCluster(op auth.Operation) need { return needs(op, auth.NamespaceKind) }

func always(req kmsg.Request) func(*estate) kmsg.Request {
	return func(*estate) kmsg.Request { return req }
}

func dataCases() map[kmsg.Key][]accessCase {
	describe, read := []need{onTopic(auth.Describe)}, []need{onTopic(auth.Read)}
	fetch := func(version int16, replica int32) func(*estate) kmsg.Request {
		return func(e *estate) kmsg.Request {
			req := fetchRequest(e.topic, 0)
			req.Version, req.ReplicaID, req.ReplicaState.ID = version, replica, replica
			return req
		}
	}
	follow := []need{{onCluster(auth.ClusterAction).rights, kerr.TopicAuthorizationFailed}, read[0]}
	return map[kmsg.Key][]accessCase{
		kmsg.Produce: {
			{needs: []need{onTopic(auth.Write)}, abroad: kerr.UnknownTopicOrPartition, request: func(e *estate) kmsg.Request {
				return produceRequest(e.name(), 0, batchOf(1).Bytes())
			}},
			{needs: []need{onTxn(auth.Write), onTopic(auth.Write)}, abroad: kerr.UnknownTopicID, request: func(e *estate) kmsg.Request {
				return e.txnProduce(e.begin(), 1)
			}},
		},
		kmsg.Fetch: {
			{needs: read, abroad: kerr.UnknownTopicOrPartition, shows: "victim-record", request: fetch(12, -1)},
			{needs: read, abroad: kerr.UnknownTopicID, shows: "victim-record", request: fetch(18, -1)},
			{needs: follow, abroad: kerr.UnknownTopicID, shows: "victim-record", request: fetch(18, 2)},
		},
		kmsg.ListOffsets: {{needs: describe, abroad: kerr.UnknownTopicOrPartition, request: func(e *estate) kmsg.Request {
			return listOffsetsRequest(e.name(), latestOffset)
		}}},
		kmsg.OffsetForLeaderEpoch: {{
			needs: []need{describe[0].or(auth.ClusterAction, auth.NamespaceKind)}, abroad: kerr.UnknownTopicOrPartition,
			request: func(e *estate) kmsg.Request {
				return &kmsg.OffsetForLeaderEpochRequest{Version: 4, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
					Topic: e.name(), Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: -1}},
				}}}
			},
		}},
		kmsg.Metadata: {
			{needs: []need{describe[0].toList()}, shows: "victim-orders", request: always(metadataRequest(false))},
			{needs: describe, abroad: kerr.UnknownTopicOrPartition, request: func(e *estate) kmsg.Request { return metadataRequest(false, e.name()) }},
			{needs: describe, allowed: kerr.UnknownTopicOrPartition, abroad: kerr.UnknownTopicOrPartition, request: always(metadataRequest(false, "absent"))},
			{needs: describe, abroad: kerr.UnknownTopicID, shows: "victim-orders", request: func(e *estate) kmsg.Request {
				return &kmsg.MetadataRequest{Version: 13, Topics: []kmsg.MetadataRequestTopic{{TopicID: e.topic.ID}}}
			}},
			{needs: []need{describe[0], onTopic(auth.Create).or(auth.Create, auth.NamespaceKind)}, audited: true, request: func(e *estate) kmsg.Request {
				return metadataRequest(true, e.fresh("auto"))
			}},
		},
		kmsg.DescribeTopicPartitions: {
			{needs: []need{describe[0].toList()}, shows: "victim-orders", request: always(&kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: 1000})},
			{needs: describe, abroad: kerr.UnknownTopicOrPartition, request: func(e *estate) kmsg.Request {
				return &kmsg.DescribeTopicPartitionsRequest{Topics: []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: e.name()}}}
			}},
		},
	}
}

func topicCases() map[kmsg.Key][]accessCase {
	deletes := []need{onTopic(auth.Delete).or(auth.Delete, auth.NamespaceKind)}
	return map[kmsg.Key][]accessCase{
		kmsg.CreateTopics: {{needs: []need{onTopic(auth.Create).or(auth.Create, auth.NamespaceKind)}, audited: true, request: func(e *estate) kmsg.Request {
			return &kmsg.CreateTopicsRequest{Version: 4, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: e.fresh("new"), NumPartitions: 1, ReplicationFactor: 1}}}
		}}},
		kmsg.DeleteTopics: {
			{needs: deletes, abroad: kerr.UnknownTopicOrPartition, audited: true, request: func(e *estate) kmsg.Request {
				return &kmsg.DeleteTopicsRequest{Version: 5, TopicNames: []string{e.topicNamed("doomed").Name.Name}}
			}},
			{needs: deletes, abroad: kerr.UnknownTopicID, audited: true, request: func(e *estate) kmsg.Request {
				return &kmsg.DeleteTopicsRequest{Version: 6, Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: e.topicNamed("doomed").ID}}}
			}},
		},
		kmsg.CreatePartitions: {{needs: []need{onTopic(auth.Alter)}, abroad: kerr.UnknownTopicOrPartition, audited: true, request: func(e *estate) kmsg.Request {
			t := e.topicNamed("growing")
			return &kmsg.CreatePartitionsRequest{Version: 3, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: t.Name.Name, Count: t.Partitions + 1}}}
		}}},
		kmsg.DeleteRecords: {{needs: []need{onTopic(auth.Delete)}, abroad: kerr.UnknownTopicOrPartition, audited: true, request: func(e *estate) kmsg.Request {
			return &kmsg.DeleteRecordsRequest{Version: 2, Topics: []kmsg.DeleteRecordsRequestTopic{{
				Topic: e.name(), Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: 1}},
			}}}
		}}},
	}
}

func configCases() map[kmsg.Key][]accessCase {
	cases := map[kmsg.Key][]accessCase{
		kmsg.ListConfigResources: {{needs: []need{onCluster(auth.DescribeConfigs)}, shows: "victim-orders", request: always(&kmsg.ListConfigResourcesRequest{Version: 1})}},
	}
	for _, r := range []struct {
		kind         kmsg.ConfigResourceType
		name, config string
		on           func(auth.Operation) need
		abroad       *kerr.Error
	}{
		{kmsg.ConfigResourceTypeTopic, "victim-orders", "max.message.bytes", onTopic, kerr.UnknownTopicOrPartition},
		{kmsg.ConfigResourceTypeGroupConfig, "victim-resting", "consumer.session.timeout.ms", onGroup, nil},
		{kmsg.ConfigResourceTypeBroker, "", "message.max.bytes", onCluster, nil},
	} {
		add := func(key kmsg.Key, op auth.Operation, request func(value *string) kmsg.Request) {
			cases[key] = append(cases[key], accessCase{needs: []need{r.on(op)}, abroad: r.abroad, audited: op == auth.AlterConfigs, request: func(e *estate) kmsg.Request {
				e.serial++
				return request(new(strconv.Itoa(50_000 + e.serial)))
			}})
		}
		add(kmsg.DescribeConfigs, auth.DescribeConfigs, func(*string) kmsg.Request {
			return &kmsg.DescribeConfigsRequest{Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: r.kind, ResourceName: r.name}}}
		})
		add(kmsg.AlterConfigs, auth.AlterConfigs, func(value *string) kmsg.Request {
			return &kmsg.AlterConfigsRequest{Version: 2, Resources: []kmsg.AlterConfigsRequestResource{{
				ResourceType: r.kind, ResourceName: r.name, Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: r.config, Value: value}},
			}}}
		})
		add(kmsg.IncrementalAlterConfigs, auth.AlterConfigs, func(value *string) kmsg.Request {
			return &kmsg.IncrementalAlterConfigsRequest{Version: 1, Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
				ResourceType: r.kind, ResourceName: r.name, Configs: []configChange{{Name: r.config, Value: value}},
			}}}
		})
	}
	return cases
}

func clusterCases() map[kmsg.Key][]accessCase {
	superuser, describe := []need{needs(auth.Alter, auth.ClusterKind)}, []need{onCluster(auth.Describe)}
	return map[kmsg.Key][]accessCase{
		kmsg.ApiVersions:                {{request: always(&kmsg.ApiVersionsRequest{Version: 2})}},
		kmsg.DescribeCluster:            {{request: always(&kmsg.DescribeClusterRequest{Version: 2, EndpointType: brokerEndpoints})}},
		kmsg.DescribeLogDirs:            {{needs: describe, shows: "victim-orders", request: always(&kmsg.DescribeLogDirsRequest{Version: 4})}},
		kmsg.ListPartitionReassignments: {{needs: describe, request: always(&kmsg.ListPartitionReassignmentsRequest{})}},
		kmsg.UpdateFeatures:             {{needs: superuser, abroad: kerr.ClusterAuthorizationFailed, request: always(&kmsg.UpdateFeaturesRequest{Version: 2})}},
		kmsg.ElectLeaders: {{
			needs: superuser, allowed: kerr.ElectionNotNeeded, abroad: kerr.ClusterAuthorizationFailed, audited: true,
			request: func(e *estate) kmsg.Request {
				return &kmsg.ElectLeadersRequest{Version: 2, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: e.name(), Partitions: []int32{0}}}}
			},
		}},
		kmsg.AlterPartitionAssignments: {{needs: superuser, abroad: kerr.ClusterAuthorizationFailed, audited: true, request: func(e *estate) kmsg.Request {
			return &kmsg.AlterPartitionAssignmentsRequest{Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{
				Topic: e.name(), Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: []int32{int32(e.gateway.Slots().Self().Node)}}},
			}}}
		}}},
	}
}

func securityCases() map[kmsg.Key][]accessCase {
	describe, alter := []need{onCluster(auth.Describe)}, []need{onCluster(auth.Alter)}
	grant := func(e *estate) *kmsg.CreateACLsRequest {
		return &kmsg.CreateACLsRequest{Version: 3, Creations: []kmsg.CreateACLsRequestCreation{{
			ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: e.fresh("granted"), ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
			Principal: "User:guest", Host: "*", Operation: kmsg.ACLOperationRead, PermissionType: kmsg.ACLPermissionTypeAllow,
		}}}
	}
	password := func(e *estate, user string) *kmsg.AlterUserSCRAMCredentialsRequest {
		e.serial++
		return &kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{{
			Name: user, Mechanism: 1, Iterations: int32(auth.MinIterations + e.serial), Salt: []byte("salt"), SaltedPassword: make([]byte, 32),
		}}}
	}
	// clerk is a user that is confined to the namespace, whose admins therefore manage it.
	clerk := func(e *estate) string {
		e.must(e.gateway.Auth().EditUser(e.t.Context(), e.root, "victim-clerk", func(u *auth.User, _ bool) error {
			u.Home, u.Within = e.ns, e.ns
			return nil
		}))
		e.admin.succeed(password(e, "victim-clerk"))
		return "victim-clerk"
	}
	throttle := func(e *estate) kmsg.Request {
		return &kmsg.AlterClientQuotasRequest{Version: 1, Entries: []kmsg.AlterClientQuotasRequestEntry{{
			Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "client-id", Name: new(e.fresh("throttled"))}},
			Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: "producer_byte_rate", Value: 1024}},
		}}}
	}
	return map[kmsg.Key][]accessCase{
		kmsg.AlterClientQuotas: {{needs: []need{onCluster(auth.AlterConfigs)}, audited: true, request: throttle}},
		kmsg.DescribeClientQuotas: {{needs: []need{onCluster(auth.DescribeConfigs)}, shows: "victim-throttled", request: func(e *estate) kmsg.Request {
			e.admin.succeed(throttle(e))
			return &kmsg.DescribeClientQuotasRequest{Version: 1}
		}}},
		kmsg.SASLHandshake: {{request: always(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "OAUTHBEARER"})}},
		kmsg.SASLAuthenticate: {{
			allowed: kerr.IllegalSaslState, abroad: kerr.IllegalSaslState, request: always(&kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: []byte("out of turn")}),
		}},
		kmsg.DescribeACLs: {{needs: describe, shows: "victim-granted", request: func(e *estate) kmsg.Request {
			e.admin.succeed(grant(e))
			return e.describeGuestACLs()
		}}},
		kmsg.CreateACLs: {{needs: alter, audited: true, request: func(e *estate) kmsg.Request { return grant(e) }}},
		kmsg.DeleteACLs: {{needs: alter, shows: "victim-granted", audited: true, request: func(e *estate) kmsg.Request {
			e.admin.succeed(grant(e))
			return &kmsg.DeleteACLsRequest{Version: 3, Filters: []kmsg.DeleteACLsRequestFilter{{
				Principal: new("User:guest"), ResourceType: kmsg.ACLResourceTypeAny,
				ResourcePatternType: kmsg.ACLResourcePatternTypeAny, Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
			}}}
		}}},
		kmsg.DescribeUserSCRAMCredentials: {
			{needs: describe, shows: "victim-clerk", request: func(e *estate) kmsg.Request {
				clerk(e)
				return &kmsg.DescribeUserSCRAMCredentialsRequest{}
			}},
			{needs: describe, abroad: kerr.ResourceNotFound, request: func(e *estate) kmsg.Request {
				return &kmsg.DescribeUserSCRAMCredentialsRequest{Users: []kmsg.DescribeUserSCRAMCredentialsRequestUser{{Name: clerk(e)}}}
			}},
		},
		kmsg.AlterUserSCRAMCredentials: {{needs: alter, abroad: kerr.ClusterAuthorizationFailed, audited: true, request: func(e *estate) kmsg.Request {
			return password(e, clerk(e))
		}}},
	}
}
