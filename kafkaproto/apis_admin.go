package kafkaproto

func adminAPIs() []*api {
	return []*api{
		row(2, 7, (*session).createTopics),
		row(1, 6, (*session).deleteTopics),
		row(0, 3, (*session).createPartitions),
		row(0, 2, (*session).deleteRecords),
		row(1, 4, (*session).describeConfigs),
		row(0, 2, (*session).alterConfigs),
		row(0, 1, (*session).incrementalAlterConfigs),
		row(0, 2, (*session).describeCluster),
		row(0, 2, (*session).electLeaders),
		row(0, 1, (*session).alterPartitionReassignments),
		row(0, 0, (*session).listPartitionReassignments),
		row(0, 1, (*session).listConfigResources),
		row(0, 0, (*session).describeTopicPartitions),
		row(1, 4, (*session).describeLogDirs),
		row(0, 2, (*session).updateFeatures),
	}
}
