package differential

import (
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A step is one reply, to be compared.
type step struct {
	Key, Version int16
	Case         string
	Fields       map[string]string
}

// player plays one round of a scenario against one server.
type player struct {
	conn     *conn
	scenario string
	round    int
	rand     *rand.Rand
	versions versionTable
	narrowed versionTable
	steps    []step
	settled  int
	normaliser
}

func play(server conn, versions versionTable, s scenario, round int) (steps []step, err error) {
	p := &player{
		conn: &server, scenario: s.name, round: round, versions: versions, narrowed: versionTable{},
		rand:       rand.New(rand.NewPCG(*seed, hash(s.name, round))),
		normaliser: normaliser{prefix: fmt.Sprintf("r%02d-%s-", round, s.name), began: time.Now().UnixMilli(), aliases: map[any]string{}},
	}
	defer p.conn.close()
	defer func() {
		if r := recover(); r != nil { // a reply lacks what the script needs to go on
			steps, err = p.steps, fmt.Errorf("stopped after %d steps: %v", len(p.steps), r)
		}
	}()
	s.play(p)
	return p.steps, nil
}

func hash(parts ...any) uint64 {
	h := fnv.New64a()
	_, _ = fmt.Fprintln(h, parts...)
	return h.Sum64()
}

func (p *player) name(short string) string { return p.prefix + short }

// narrow keeps the round to some of an API's versions.
func (p *player) narrow(key kmsg.Key, least, most int16) {
	r := p.versions[key.Int16()]
	p.narrowed[key.Int16()] = versionRange{max(r.min, least), min(r.max, most)}
}

// version goes through an API's versions as the rounds go by, from a start that the seed picks.
func (p *player) version(key kmsg.Key) int16 {
	r, ok := p.narrowed[key.Int16()]
	if !ok {
		r, ok = p.versions[key.Int16()]
	}
	if !ok || r.min > r.max {
		panic(fmt.Sprintf("Sluice advertises no fitting version of %s", key.Name()))
	}
	return r.min + int16((hash(*seed, p.scenario, key)>>8+uint64(p.round))%uint64(r.max-r.min+1))
}

// ask sends a request at the round's version, and records the reply as a case.
func (p *player) ask(name string, req kmsg.Request) kmsg.Response {
	req.SetVersion(p.version(kmsg.Key(req.Key())))
	resp, closed := p.exchange(req)
	p.record(name, resp, closed)
	if changesMetadata(req) {
		p.settle()
	}
	return resp
}

// askFrom is ask for a case that needs a version. Below that it sends nothing.
func (p *player) askFrom(version int16, name string, req kmsg.Request) {
	if p.version(kmsg.Key(req.Key())) >= version {
		p.ask(name, req)
	}
}

// prepare sends a request at the latest version, and compares nothing.
func (p *player) prepare(req kmsg.Request) kmsg.Response {
	req.SetVersion(p.versions[req.Key()].max)
	resp, _ := p.exchange(req)
	return resp
}

// park sends a request on a connection of its own, and returns the way to wait for its reply.
func (p *player) park(name string, req kmsg.Request) func() kmsg.Response {
	c := &conn{addr: p.conn.addr, login: p.conn.login}
	req.SetVersion(p.version(kmsg.Key(req.Key())))
	if err := c.send(req); err != nil {
		panic(err)
	}
	return func() kmsg.Response {
		defer c.close()
		resp, err := c.receive(req)
		p.record(name, resp, isClosed(req, err))
		return resp
	}
}

func isClosed(req kmsg.Request, err error) bool {
	if err != nil && !errors.Is(err, errClosed) {
		panic(fmt.Sprintf("%s v%d: %v", kmsg.NameForKey(req.Key()), req.GetVersion(), err))
	}
	return err != nil
}

// exchange asks again, as any client would, while a coordinator says that it is busy.
func (p *player) exchange(req kmsg.Request) (resp kmsg.Response, closed bool) {
	for deadline := time.Now().Add(5 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		resp, err := p.conn.call(req)
		if closed = isClosed(req, err); closed || time.Now().After(deadline) || !hasCode(resp, kerr.CoordinatorLoadInProgress, kerr.ConcurrentTransactions) {
			return resp, closed
		}
	}
}

func (p *player) record(name string, resp kmsg.Response, closed bool) {
	fields := map[string]string{"connection": "closed"}
	if !closed {
		fields = p.fields(resp)
	}
	p.steps = append(p.steps, step{Key: resp.Key(), Version: resp.GetVersion(), Case: p.scenario + "/" + name, Fields: fields})
}

// await waits for what Kafka does in the background.
func (p *player) await(done func() bool) {
	for deadline := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			panic("what the next step needs never came")
		}
	}
}

func changesMetadata(req kmsg.Request) bool {
	switch kmsg.Key(req.Key()) {
	case kmsg.CreateTopics, kmsg.DeleteTopics, kmsg.CreatePartitions, kmsg.AlterConfigs, kmsg.IncrementalAlterConfigs,
		kmsg.CreateACLs, kmsg.DeleteACLs, kmsg.AlterUserSCRAMCredentials, kmsg.AlterClientQuotas:
		return true
	default:
		return false
	}
}

// settle waits until the broker has acted on all that its controller has
// acknowledged. It shows a change before it acts on it, so that takes two more.
func (p *player) settle() {
	const config = "share.partition.max.record.locks"
	marker := "marker-" + p.prefix
	for range 2 {
		p.settled++
		value := strconv.Itoa(100 + p.settled)
		p.prepare(alterIncrementally(groupResource, marker, config+"="+value))
		p.await(func() bool {
			got := p.prepare(describeConfigs(groupResource, marker, config)).(*kmsg.DescribeConfigsResponse)
			return *got.Resources[0].Configs[0].Value == value
		})
	}
}

// topic is one that a round has made, or could have.
type topic struct {
	name string
	id   [16]byte
}

// missing is a topic that does not exist.
func (p *player) missing() topic {
	t := topic{name: p.name("missing"), id: [16]byte{1, 2, 3}}
	p.aliases[t.id] = "missing"
	return t
}

// create makes a topic with configs that are each name=value.
func (p *player) create(short string, partitions int32, configs ...string) topic {
	p.prepare(createTopics(newTopic(p.name(short), partitions, configs...)))
	p.settle()
	return p.learn(short)
}

// learn finds a topic's id, and the epoch that the server's partitions start in.
func (p *player) learn(short string) topic {
	got := p.prepare(metadata(false, p.name(short))).(*kmsg.MetadataResponse).Topics[0]
	p.aliases[got.TopicID], p.firstEpoch = short, got.Partitions[0].LeaderEpoch
	return topic{name: p.name(short), id: got.TopicID}
}

// awaitCoordinators has Kafka make its internal topics.
func awaitCoordinators(p *player) {
	t := p.create("t", 1)
	for kind, key := range []string{"g", "t", "g:AAAAAAAAAAAAAAAAAAAAAQ:0"} {
		p.await(func() bool {
			return !hasCode(p.prepare(&kmsg.FindCoordinatorRequest{CoordinatorType: int8(kind), CoordinatorKeys: []string{key}}), kerr.CoordinatorNotAvailable)
		})
	}
	p.settle()
	p.prepare(commit(p.name("g"), "", -1, t, 0, 0))
	p.prepare(initProducer(nil, 0, newProducer))
}
