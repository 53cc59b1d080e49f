package migrate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"sluice/gateway/client"
	"sluice/geo/migrate/source"
	"sluice/internal/id"
	"sluice/internal/rpc"
	"sluice/metadata"
)

// The one call between gateways has a survey as its head, and a findings as its answer's body, in JSON.
const methodSurvey rpc.Method = 1

// maxNamed is the most topics that a survey names. Beyond that it is of all.
const maxNamed = 512

func service() rpc.Service {
	return rpc.Service{
		Name: "migration", Oldest: 1, Newest: 1,
		Errors: []error{client.ErrUnavailable, ErrNoMigration, ErrInvalid, ErrConflict, ErrSource}, Unavailable: client.ErrUnavailable, Busy: client.ErrUnavailable,
	}
}

// action is what each gateway does with its partitions, or its groups.
type action string

const (
	reportProgress action = "progress"
	// awaitAnswers waits until the source has answered every forwarded write.
	awaitAnswers action = "answers"
	// awaitEnds waits until the copy has reached the Ends in the topic's record.
	awaitEnds   action = "ends"
	levelGroups action = "groups"
	// translateOffsets says where the source has the offsets in Translate.
	translateOffsets action = "translate"
	// The rest start work that goes on between surveys of the same Run, and report on it.
	compareRecords action = "compare"
	copyBack       action = "return"
)

// survey asks a gateway to act for a namespace.
type survey struct {
	Namespace metadata.Namespace `json:"namespace"`
	Action    action             `json:"action"`
	// Names are of topics, if there are few. Otherwise Pattern chooses them.
	Names     []string      `json:"names,omitempty"`
	Pattern   string        `json:"pattern,omitempty"`
	Run       string        `json:"run,omitempty"`
	Translate []groupOffset `json:"translate,omitempty"`
}

// findings are what one gateway, or all of them, found.
type findings struct {
	Partitions []finding     `json:"partitions,omitempty"`
	Groups     []groupOffset `json:"groups,omitempty"`
	Notes      []string      `json:"notes,omitempty"`
	// Slots counts those whose groups were seen to.
	Slots int `json:"slots,omitempty"`
}

type finding struct {
	source.Position
	Progress progress    `json:"progress,omitzero"`
	Verdict  *Comparison `json:"verdict,omitempty"`
	Returned *returnal   `json:"returned,omitempty"`
}

// byPartition has no entry for a partition that is between owners.
func (f findings) byPartition() map[source.Position]finding {
	all := make(map[source.Position]finding, len(f.Partitions))
	for _, p := range f.Partitions {
		all[p.Position] = p
	}
	return all
}

// Register has a server answer other gateways' surveys.
func (s *Service) Register(server *rpc.Server) {
	answer := func(ctx context.Context, head []byte) (rpc.Response, error) {
		var q survey
		if err := json.Unmarshal(head, &q); err != nil {
			return rpc.Response{}, fmt.Errorf("%w: %w", ErrInvalid, err)
		}
		found, err := s.answer(ctx, q)
		if err != nil {
			return rpc.Response{}, err
		}
		body, err := json.Marshal(found)
		return rpc.Response{Body: [][]byte{body}}, err
	}
	server.Register(service(), rpc.Handlers{Ping: func([]byte) error { return nil }, Calls: map[rpc.Method]rpc.CallHandler{methodSurvey: answer}})
}

// ask has every gateway act on some topics. With an error it still returns what the others found.
func (l *link) ask(ctx context.Context, q survey, topics []topic) (all findings, err error) {
	if q.Namespace = l.ns; len(topics) <= maxNamed && len(topics) > 0 {
		q.Names, q.Pattern = namesOf(topics), ""
	}
	slots, asked := l.cfg.Gateway.Slots(), map[id.Node]bool{}
	var mu sync.Mutex
	var wg sync.WaitGroup
	for s := range id.Slot(slots.Count()) {
		owner := slots.Owner(s)
		if !owner.Live || asked[owner.Node] {
			continue
		}
		asked[owner.Node] = true
		wg.Go(func() {
			var found findings
			failure := l.cfg.Peers.Forward(ctx, client.Call{
				Slot: s, Service: service, Method: methodSurvey, Request: q, Reply: &found,
				Local: func(ctx context.Context) (err error) {
					found, err = l.act(ctx, q)
					return err
				},
			})
			mu.Lock()
			defer mu.Unlock()
			err, all.Slots = cmp.Or(err, failure), all.Slots+found.Slots
			all.Partitions, all.Groups = append(all.Partitions, found.Partitions...), append(all.Groups, found.Groups...)
			all.Notes = append(all.Notes, found.Notes...)
		})
	}
	wg.Wait()
	slices.Sort(all.Notes)
	all.Notes = slices.Compact(all.Notes)
	return all, err
}

func (s *Service) answer(ctx context.Context, q survey) (findings, error) {
	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	l := s.link(q.Namespace)
	if l == nil || q.Action != reportProgress {
		var err error
		if l, err = s.current(ctx, q.Namespace); err != nil {
			return findings{}, err
		}
	}
	return l.act(ctx, q)
}

func (l *link) act(ctx context.Context, q survey) (found findings, err error) {
	if q.Action == translateOffsets {
		return findings{Groups: l.translate(q.Translate)}, nil
	}
	var topics []topic
	for _, name := range q.Names {
		topics = append(topics, l.topic(name))
	}
	if q.Names == nil {
		chosen, err := newSelector(q.Pattern)
		if err != nil {
			return found, err
		}
		topics = l.topics(chosen)
	}
	topics = slices.DeleteFunc(topics, func(t topic) bool { return t.here == nil })
	if q.Action == levelGroups {
		return l.surveyGroups(ctx, topics)
	}
	slots := l.cfg.Gateway.Slots()
	for _, t := range topics {
		for index := range t.here.Partitions {
			if _, err := slots.Claim(slots.OfPartition(t.here.Name, index)); err != nil {
				continue
			}
			switch one, err := l.actOn(ctx, q, t, index); {
			case errors.Is(err, ErrInvalid):
				return found, err
			case err == nil:
				found.Partitions = append(found.Partitions, one)
			}
		}
	}
	found.Notes = l.allNotes()
	return found, nil
}

var errNoFollower = errors.New("the partition is not being copied here")

// actOn fails for a partition that it can say nothing of.
func (l *link) actOn(ctx context.Context, q survey, t topic, index int32) (one finding, err error) {
	one.Position = source.Position{Topic: t.name, Index: index}
	f := l.follower(id.Log{Topic: t.Topic, Partition: index})
	switch q.Action {
	case compareRecords:
		one.Verdict = l.comparing(q.Run, t, index)
		return one, nil
	case copyBack:
		one.Returned = l.returning(t, index)
		return one, nil
	case reportProgress, awaitAnswers, awaitEnds:
	default:
		return one, fmt.Errorf("%w: this build does not know the action %.64q; upgrade it", ErrInvalid, q.Action)
	}
	if f == nil {
		return one, errNoFollower
	}
	if q.Action == awaitEnds {
		f.awaitInk()
	}
	unloaded := false
	err = f.until(ctx, func() bool {
		unloaded = f.out == nil || f.ended
		switch q.Action {
		case awaitEnds:
			return f.state.End >= offsetAt(t.Ends, index) && f.pending == 0
		case awaitAnswers:
			return f.inFlight == 0
		}
		return true
	})
	if err != nil || unloaded {
		return one, cmp.Or(err, errNoFollower)
	}
	one.Progress = f.progress()
	return one, nil
}
