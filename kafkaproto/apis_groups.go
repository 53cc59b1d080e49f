package kafkaproto

func groupAPIs() []*api {
	return []*api{
		parking(row(0, 9, (*session).joinGroup)),
		parking(row(0, 5, (*session).syncGroup)),
		row(0, 4, (*session).heartbeat),
		row(0, 5, (*session).leaveGroup),
		row(0, 1, (*session).consumerGroupHeartbeat),
		row(0, 1, (*session).consumerGroupDescribe),
		row(2, 9, (*session).offsetCommit),
		row(1, 9, (*session).offsetFetch),
		row(0, 6, (*session).describeGroups),
		row(0, 5, (*session).listGroups),
		row(0, 2, (*session).deleteGroups),
		row(0, 0, (*session).offsetDelete),
	}
}
