package proxy

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// portion is the items of a request that go to one gateway.
type portion[T any] struct {
	link  *link
	items []T
}

type portions[T any] []portion[T]

// of returns the items of a link's portion, which it adds if there is none.
func (ps *portions[T]) of(l *link) *[]T {
	i := slices.IndexFunc(*ps, func(p portion[T]) bool { return p.link == l })
	if i < 0 {
		i, *ps = len(*ps), append(*ps, portion[T]{link: l})
	}
	return &(*ps)[i].items
}

// atLeastOne gives a request that names nothing to any gateway.
func (ps portions[T]) atLeastOne(c *call) (portions[T], error) {
	if len(ps) > 0 {
		return ps, nil
	}
	l, err := c.anyLink()
	return portions[T]{{link: l}}, err
}

// shape finds, in a topic of one API's requests or replies, its name and its partitions.
type shape[T, P any] func(*T) (topicRef, *[]P)

// split shares out topics by their partitions, keeping their order.
func (shape shape[T, P]) split(topics []T, to func(topicRef, *P) (*link, error)) (ps portions[T], err error) {
	for i := range topics {
		ref, partitions := shape(&topics[i])
		begun := map[*link]bool{}
		for j := range *partitions {
			l, err := to(ref, &(*partitions)[j])
			if err != nil {
				return nil, err
			}
			items := ps.of(l)
			if !begun[l] {
				begun[l], *items = true, append(*items, topics[i])
				_, own := shape(&(*items)[len(*items)-1])
				*own = nil
			}
			_, own := shape(&(*items)[len(*items)-1])
			*own = append(*own, (*partitions)[j])
		}
	}
	return ps, nil
}

// merge names each topic once, since some clients keep only the last of a name.
func (shape shape[T, P]) merge(into *[]T, from []T) {
	place := make(map[topicRef]int, len(*into))
	for i := range *into {
		ref, _ := shape(&(*into)[i])
		place[ref] = i
	}
	for i := range from {
		ref, more := shape(&from[i])
		if at, ok := place[ref]; ok {
			_, partitions := shape(&(*into)[at])
			*partitions = append(*partitions, *more...)
		} else {
			place[ref], *into = len(*into), append(*into, from[i])
		}
	}
}

// scatter sends the request once for each portion, with that in place of its items.
func scatter[T any, R kmsg.Response](c *call, items *[]T, ps portions[T], add func(into, from R)) error {
	ps, err := ps.atLeastOne(c)
	if err != nil {
		return err
	}
	if len(ps) == 1 {
		c.forward(ps[0].link)
		return nil
	}
	xs := make([]*exchange, len(ps))
	for i, p := range ps {
		*items = p.items
		xs[i] = c.ask(p.link, c.Body)
	}
	join(c, xs, add)
	return nil
}

// byKeys sends each group or transactional id of a request to its owner.
func byKeys[T any, R kmsg.Response](c *call, items *[]T, key func(T) string, add func(into, from R)) error {
	var ps portions[T]
	for _, item := range *items {
		l, err := c.ownerOfKey(key(item))
		if err != nil {
			return err
		}
		own := ps.of(l)
		*own = append(*own, item)
	}
	return scatter(c, items, ps, add)
}

func itself[T any](v T) T { return v }

// byPartitions sends each partition of a request to its owner.
func byPartitions[T, P any, R kmsg.Response](c *call, topics *[]T, of shape[T, P], index func(P) int32, add func(into, from R)) error {
	ps, err := of.split(*topics, func(topic topicRef, p *P) (*link, error) { return c.ownerOfPartition(topic, index(*p)) })
	if err != nil {
		return err
	}
	return scatter(c, topics, ps, add)
}

func mergeTopics[T, P any](into *[]T, from []T, of shape[T, P]) { of.merge(into, from) }

// toAll asks every gateway for its share of a list. The reply is incomplete's
// if one cannot be asked, or a slot had no owner or moved meanwhile.
func toAll[R kmsg.Response](c *call, add func(into, from R), incomplete func(R)) error {
	refusal, before := c.Body.ResponseKind().(R), c.syncedState()
	incomplete(refusal)
	var links []*link
	for _, g := range before.Gateways {
		if l, err := c.linkTo(g); err == nil {
			links = append(links, l)
		}
	}
	if len(links) < max(len(before.Gateways), 1) {
		if _, err := c.anyLink(); err != nil {
			return err
		}
		return c.answer(refusal)
	}
	xs := make([]*exchange, len(links))
	for i, l := range links {
		xs[i] = l.send(c, c.frame.B, c.expect(c.Body))
	}
	c.finish = func() error {
		resp, err := joined(xs, add)
		if err != nil {
			return err
		}
		if !c.syncedState().SteadySince(before) {
			resp = refusal
		}
		return c.answer(resp)
	}
	return nil
}
