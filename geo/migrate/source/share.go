package source

import (
	"errors"
	"sync"

	"sluice/internal/id"
)

var errUnanswered = errors.New("the broker's answer leaves the partition out")

// share is the partitions of a call that one broker leads, by their places in the call.
type share struct {
	byTopic [][]int
	topics  map[string]int // in byTopic
	places  map[place]int
	errs    []error // of the whole call
}

// place is a partition as an answer names it: by its topic's name or by its id.
type place struct {
	topic string
	id    id.Topic
	index int32
}

func (s *share) add(i int, p Partition) {
	at, known := s.topics[p.Topic]
	if !known {
		at, s.byTopic = len(s.byTopic), append(s.byTopic, nil)
		s.topics[p.Topic] = at
	}
	s.byTopic[at] = append(s.byTopic[at], i)
	s.places[place{topic: p.Topic, index: p.Index}] = i
	s.places[place{id: p.TopicID, index: p.Index}] = i
	s.errs[i] = errUnanswered
}

// answer notes how a partition fared, and returns its place in the call.
func (s *share) answer(topic string, topicID id.Topic, index int32, err error) (i int, asked bool) {
	if topic != "" {
		topicID = id.Topic{}
	}
	if i, asked = s.places[place{topic, topicID, index}]; asked {
		s.errs[i] = err
	}
	return i, asked
}

// byLeader makes a request to each leader at once, and returns an error for each partition.
func byLeader(partitions []Partition, request func(broker int32, s *share) error) []error {
	errs, shares := make([]error, len(partitions)), map[int32]*share{}
	for i, p := range partitions {
		if shares[p.Leader.Broker] == nil {
			shares[p.Leader.Broker] = &share{topics: map[string]int{}, places: map[place]int{}, errs: errs}
		}
		shares[p.Leader.Broker].add(i, p)
	}
	var wg sync.WaitGroup
	for broker, s := range shares {
		wg.Go(func() {
			if err := request(broker, s); err != nil {
				for _, i := range s.places {
					errs[i] = err
				}
			}
		})
	}
	wg.Wait()
	return errs
}
