package quota

import (
	"testing"
	"testing/synctest"
	"time"

	"sluice/gateway/catalog"
	"sluice/metadata"
)

func TestRelativeRateFollowsWhatItsPartitionTakesIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		topic := &catalog.Topic{}
		topic.Policy.Rates.Subscription = metadata.Rate{Messages: 10, Seconds: 2, Relative: true}
		q := &Quotas{catalog: &catalog.Catalog{}}
		allows := func(partition int32, want int64) {
			t.Helper()
			got := q.limitsOn(&Use{Direction: Out, Topic: topic, Partition: partition, Subscription: "s"}, nil)[0].rate
			if got.Messages != want || got.Bytes != 0 {
				t.Errorf("partition %d has the rate %+v, want %d messages", partition, got, want)
			}
		}
		allows(0, 10)
		q.Charge(Use{Direction: In, Topic: topic}, Amount{Bytes: 1, Messages: 100})
		allows(0, 210)
		allows(1, 10)
		time.Sleep(time.Second)
		allows(0, 210)
		time.Sleep(time.Second)
		allows(0, 10)
	})
}
