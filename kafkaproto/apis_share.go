package kafkaproto

// shareAPIs leaves out version 0 of the first four, an early access that Kafka has withdrawn.
func shareAPIs() []*api {
	return []*api{
		row(1, 1, (*session).shareGroupHeartbeat),
		row(1, 1, (*session).shareGroupDescribe),
		parking(row(1, 2, (*session).shareFetch)),
		row(1, 2, (*session).shareAcknowledge),
		row(0, 1, (*session).describeShareGroupOffsets),
		row(0, 0, (*session).alterShareGroupOffsets),
		row(0, 0, (*session).deleteShareGroupOffsets),
	}
}
