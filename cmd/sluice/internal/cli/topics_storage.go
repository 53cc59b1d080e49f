package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"sluice/gateway/catalog"
	"sluice/internal/config"
)

// concurrentTopics bounds the topics that are asked about at a time.
const concurrentTopics = 8

// price is a flag for what a GiB costs for a month, in any currency.
type price struct {
	amount float64
	given  bool
}

func (p *price) Type() string   { return "number" }
func (p *price) String() string { return "" }

func (p *price) Set(text string) (err error) {
	if p.amount, err = strconv.ParseFloat(text, 64); err != nil || !(p.amount >= 0 && p.amount < math.MaxInt64) {
		return fmt.Errorf("%q is not a price such as 0.023", text)
	}
	p.given = true
	return nil
}

func tiers() [3]string { return [3]string{"hot", "warm", "bucket"} }

// prices are in the order of tiers.
type prices [3]price

type storage struct {
	Topic     string   `json:"topic,omitempty"`
	Records   int64    `json:"recordBytes"`
	Offloaded int64    `json:"offloadedBytes"`
	Hot       int64    `json:"hotBytes"`
	Warm      int64    `json:"warmBytes"`
	Bucket    int64    `json:"bucketBytes"`
	Cost      *float64 `json:"monthlyCost,omitempty"`
}

type storageReport struct {
	Topics []storage `json:"topics"`
	Total  storage   `json:"total"`
}

func (c *client) storageCommand() *cobra.Command {
	var p prices
	var namespace []string
	cmd := c.adminVerb("storage [TOPIC]", "Show the bytes in each tier, and their monthly cost", func(ctx context.Context, a admin, names []string) (report, error) {
		if len(names) > 0 && len(namespace) > 0 {
			return nil, errors.New("give either a topic or --namespace")
		}
		if len(names) == 0 {
			ns, err := parseNamespace(append(namespace, a.who.Home))
			if err != nil {
				return nil, err
			}
			list, err := a.topics(ctx, ns)
			if err != nil {
				return nil, err
			}
			for _, t := range list {
				names = append(names, t.Name)
			}
			return a.storage(ctx, names, true, p, c.progress)
		}
		return a.storage(ctx, names, false, p, c.progress)
	})
	cmd.Flags().Func("namespace", "with no topic, the `TENANT/NAMESPACE` whose topics are shown (default your home)", func(text string) error {
		namespace = []string{text}
		return nil
	})
	for i, tier := range tiers() {
		cmd.Flags().Var(&p[i], tier+"-price", "what a GiB costs for a month in the "+tier+" tier")
	}
	return cmd
}

// storage leaves out, if the names were listed, the topics that have been deleted since.
func (a admin) storage(ctx context.Context, names []string, listed bool, p prices, shown progress) (report, error) {
	defer shown.clear()
	all := make([]storage, len(names))
	var count atomic.Int64
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(concurrentTopics)
	for i, name := range names {
		calls.Go(func() error {
			t, err := catalog.ParseAddress(name)
			if err == nil {
				err = a.get(ctx, ourRoot+topicPath(t)+"/tiers", &all[i])
			}
			if listed && isNotFound(err) {
				return nil
			}
			all[i].Topic = shortName(t)
			shown.show("Topic %d of %d", count.Add(1), len(names))
			return err
		})
	}
	if err := calls.Wait(); err != nil {
		return nil, err
	}
	r := storageReport{Topics: slices.DeleteFunc(all, func(s storage) bool { return s.Topic == "" })}
	for i := range r.Topics {
		s, sum := &r.Topics[i], &r.Total
		sum.Records, sum.Offloaded = sum.Records+s.Records, sum.Offloaded+s.Offloaded
		sum.Hot, sum.Warm, sum.Bucket = sum.Hot+s.Hot, sum.Warm+s.Warm, sum.Bucket+s.Bucket
		if err := p.apply(s); err != nil {
			return nil, err
		}
	}
	return r, p.apply(&r.Total)
}

// apply sets the cost if there is any price. It never takes a missing one to be zero.
func (p prices) apply(s *storage) error {
	if p == (prices{}) {
		return nil
	}
	s.Cost = new(0.0)
	for i, bytes := range [...]int64{s.Hot, s.Warm, s.Bucket} {
		if bytes > 0 && !p[i].given {
			return config.Errorf(tiers()[i]+"-price", "it is missing, and topic %s has %s in that tier", s.Topic, roughSize(bytes))
		}
		*s.Cost += p[i].amount * float64(bytes) / (1 << 30)
	}
	return nil
}

func (r storageReport) write(t table) {
	headings, rows := []any{"TOPIC", "SIZE", "HOT", "WARM", "BUCKET"}, r.Topics
	if r.Total.Cost != nil {
		headings = append(headings, "A MONTH")
	}
	if r.Total.Topic = "(total)"; len(rows) > 1 {
		rows = append(rows, r.Total)
	}
	t.row(headings...)
	for _, s := range rows {
		cells := []any{s.Topic, roughSize(s.Records), roughSize(s.Hot), roughSize(s.Warm), roughSize(s.Bucket)}
		if s.Cost != nil {
			cells = append(cells, fmt.Sprintf("%.2f", *s.Cost))
		}
		t.row(cells...)
	}
}
