package id

import "testing"

func TestEpochsOfALaterGenerationAreAboveAllEarlierOnes(t *testing.T) {
	for _, c := range []struct {
		after      Epoch
		generation Generation
		want       Epoch // 0 for an error
	}{
		{0, 0, 1},
		{41, 0, 42},
		{41, 1, 1<<24 + 1},
		{1<<24 - 1, 0, 0},
		{1<<24 + 5, 0, 0},
		{1<<31 - 1, MaxGeneration, 0},
		{0, MaxGeneration + 1, 0},
	} {
		if got, err := c.after.Next(c.generation); got != c.want || (err != nil) != (c.want == 0) {
			t.Errorf("%+v: got %d, %v", c, got, err)
		}
	}
}

func TestIdsOfEveryGenerationArePositive(t *testing.T) {
	last := (MaxGeneration + 1).Base() - 1
	if Producer(last) < 0 || Ledger(last).Generation() != MaxGeneration {
		t.Errorf("the last id is %x", last)
	}
}

func FuzzTopicText(f *testing.F) {
	f.Add([]byte(NewTopic().String()))
	f.Add([]byte("000102030405060708090a0b0c0d0e0f0"))
	f.Fuzz(func(t *testing.T, text []byte) {
		var topic, again Topic
		if topic.UnmarshalText(text) != nil {
			return
		}
		if text, _ = topic.MarshalText(); again.UnmarshalText(text) != nil || again != topic {
			t.Errorf("%s came back as %s", topic, again)
		}
	})
}

func TestProducerIDsAreClearOfKafkasAndFitADouble(t *testing.T) {
	const room = 1 << 36
	first, second, last := Cluster(0).FirstProducer(), Cluster(1<<49).FirstProducer(), Cluster(1<<64-1).FirstProducer()
	if first < 1<<52 || second != first+room || last+room > 1<<53 {
		t.Errorf("clusters count from %#x, %#x and %#x", first, second, last)
	}
}
