package proxy

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/kafkaproto"
)

func (c *call) listOffsets(req *kmsg.ListOffsetsRequest) error {
	return byPartitions(c, &req.Topics,
		func(t *kmsg.ListOffsetsRequestTopic) (topicRef, *[]kmsg.ListOffsetsRequestTopicPartition) {
			return topicRef{name: t.Topic}, &t.Partitions
		},
		func(p kmsg.ListOffsetsRequestTopicPartition) int32 { return p.Partition },
		func(into, from *kmsg.ListOffsetsResponse) {
			mergeTopics(&into.Topics, from.Topics, func(t *kmsg.ListOffsetsResponseTopic) (topicRef, *[]kmsg.ListOffsetsResponseTopicPartition) {
				return topicRef{name: t.Topic}, &t.Partitions
			})
		})
}

func (c *call) offsetForLeaderEpoch(req *kmsg.OffsetForLeaderEpochRequest) error {
	type topic = kmsg.OffsetForLeaderEpochResponseTopic
	return byPartitions(c, &req.Topics,
		func(t *kmsg.OffsetForLeaderEpochRequestTopic) (topicRef, *[]kmsg.OffsetForLeaderEpochRequestTopicPartition) {
			return topicRef{name: t.Topic}, &t.Partitions
		},
		func(p kmsg.OffsetForLeaderEpochRequestTopicPartition) int32 { return p.Partition },
		func(into, from *kmsg.OffsetForLeaderEpochResponse) {
			mergeTopics(&into.Topics, from.Topics, func(t *topic) (topicRef, *[]kmsg.OffsetForLeaderEpochResponseTopicPartition) {
				return topicRef{name: t.Topic}, &t.Partitions
			})
		})
}

func (c *call) deleteRecords(req *kmsg.DeleteRecordsRequest) error {
	return byPartitions(c, &req.Topics,
		func(t *kmsg.DeleteRecordsRequestTopic) (topicRef, *[]kmsg.DeleteRecordsRequestTopicPartition) {
			return topicRef{name: t.Topic}, &t.Partitions
		},
		func(p kmsg.DeleteRecordsRequestTopicPartition) int32 { return p.Partition },
		func(into, from *kmsg.DeleteRecordsResponse) {
			mergeTopics(&into.Topics, from.Topics, func(t *kmsg.DeleteRecordsResponseTopic) (topicRef, *[]kmsg.DeleteRecordsResponseTopicPartition) {
				return topicRef{name: t.Topic}, &t.Partitions
			})
		})
}

func (c *call) describeProducers(req *kmsg.DescribeProducersRequest) error {
	type topic = kmsg.DescribeProducersResponseTopic
	return byPartitions(c, &req.Topics,
		func(t *kmsg.DescribeProducersRequestTopic) (topicRef, *[]int32) {
			return topicRef{name: t.Topic}, &t.Partitions
		},
		itself,
		func(into, from *kmsg.DescribeProducersResponse) {
			mergeTopics(&into.Topics, from.Topics, func(t *topic) (topicRef, *[]kmsg.DescribeProducersResponseTopicPartition) {
				return topicRef{name: t.Topic}, &t.Partitions
			})
		})
}

func (c *call) writeTxnMarkers(req *kmsg.WriteTxnMarkersRequest) error {
	type (
		asked  = kmsg.WriteTxnMarkersRequestMarkerTopic
		marker = kmsg.WriteTxnMarkersResponseMarker
		topic  = kmsg.WriteTxnMarkersResponseMarkerTopic
	)
	var (
		markers portions[kmsg.WriteTxnMarkersRequestMarker]
		topics  shape[asked, int32] = func(t *asked) (topicRef, *[]int32) { return topicRef{name: t.Topic}, &t.Partitions }
	)
	for _, m := range req.Markers {
		ps, err := topics.split(m.Topics, func(topic topicRef, p *int32) (*link, error) { return c.ownerOfPartition(topic, *p) })
		if err != nil {
			return err
		}
		for _, p := range ps {
			own := markers.of(p.link)
			m.Topics = p.items
			*own = append(*own, m)
		}
	}
	return scatter(c, &req.Markers, markers, func(into, from *kmsg.WriteTxnMarkersResponse) {
		place := map[int64]int{}
		for i, m := range into.Markers {
			place[m.ProducerID] = i
		}
		for _, m := range from.Markers {
			i, ok := place[m.ProducerID]
			if !ok {
				into.Markers = append(into.Markers, marker{ProducerID: m.ProducerID})
				i = len(into.Markers) - 1
			}
			mergeTopics(&into.Markers[i].Topics, m.Topics, func(t *topic) (topicRef, *[]kmsg.WriteTxnMarkersResponseMarkerTopicPartition) {
				return topicRef{name: t.Topic}, &t.Partitions
			})
		}
	})
}

// describeLogDirs shows one directory. Each gateway gives a proxy's client the size of the whole volume.
func (c *call) describeLogDirs(*kmsg.DescribeLogDirsRequest) error {
	type topic = kmsg.DescribeLogDirsResponseDirTopic
	return toAll(c, func(into, from *kmsg.DescribeLogDirsResponse) {
		into.ErrorCode = cmp.Or(into.ErrorCode, from.ErrorCode)
		for _, more := range from.Dirs {
			i := slices.IndexFunc(into.Dirs, func(d kmsg.DescribeLogDirsResponseDir) bool { return d.Dir == more.Dir })
			if i < 0 {
				into.Dirs = append(into.Dirs, more)
				continue
			}
			dir := &into.Dirs[i]
			dir.ErrorCode = cmp.Or(dir.ErrorCode, more.ErrorCode)
			mergeTopics(&dir.Topics, more.Topics, func(t *topic) (topicRef, *[]kmsg.DescribeLogDirsResponseDirTopicPartition) {
				return topicRef{name: t.Topic}, &t.Partitions
			})
		}
	}, func(resp *kmsg.DescribeLogDirsResponse) {
		dir := kmsg.NewDescribeLogDirsResponseDir()
		dir.Dir, dir.ErrorCode = kafkaproto.LogDir, kerr.KafkaStorageError.Code
		resp.Dirs = append(resp.Dirs, dir)
	})
}
