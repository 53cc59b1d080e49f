package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
	"golang.org/x/sync/errgroup"

	"sluice/compat-tests/harness"
)

// A contender is a record with some of a set of fields, none with a default, and a doc
// that no other has. It can read another's data only if it has no field that the other lacks.
type contender struct {
	fields []int
	doc    string
}

func (c contender) schema() sr.Schema {
	fields := make([]string, len(c.fields))
	for i, f := range c.fields {
		fields[i] = fmt.Sprintf(`{"name":"f%d","type":"int"}`, f)
	}
	return sr.Schema{Schema: fmt.Sprintf(`{"type":"record","name":"R","doc":%q,"fields":[%s]}`, c.doc, strings.Join(fields, ","))}
}

func TestRegistrationsRaceThroughThreeGatewaysAndAreServedWithoutEtcd(t *testing.T) {
	sluiceOnly(t)
	const subject, rounds = "raced-value", 12
	c, ctx := harness.RunServe(t, 3), bounded(t)
	var clients []*sr.Client
	for _, n := range c.Nodes {
		clients = append(clients, registryClient(t, n.HTTPAddr))
	}
	last := contender{doc: "first"}
	for f := range rounds + len(clients) {
		last.fields = append(last.fields, f)
	}
	id, err := clients[0].RegisterSchema(ctx, subject, last.schema(), -1, -1)
	must(t, err)
	accepted := map[int]contender{id: last}

	for round := range rounds {
		// Each drops another field. So any may follow the last version, and none may follow a rival.
		var rivals [3]contender
		var won, own [3]int
		var race errgroup.Group
		for i, cl := range clients {
			rivals[i] = contender{slices.Delete(slices.Clone(last.fields), i, i+1), fmt.Sprint(round, "/", i)}
			race.Go(func() (err error) {
				if won[i], err = cl.RegisterSchema(ctx, subject, rivals[i].schema(), -1, -1); registryError(err) == sr.ErrIncompatibleSchema {
					return nil
				}
				return err
			})
			race.Go(func() error {
				name := fmt.Sprintf("Own%d_%d", round, i)
				made, err := cl.RegisterSchema(ctx, name, avroRecord(name), -1, -1)
				if own[i] = made; err == nil {
					_, err = clients[(i+1)%3].SchemaByID(ctx, made)
				}
				return err
			})
		}
		must(t, race.Wait())
		for i, id := range append(won[:], own[:]...) {
			if _, taken := accepted[id]; taken {
				t.Fatalf("id %d was given twice", id)
			} else if id != 0 && i < len(won) {
				last = rivals[i]
				accepted[id] = last
			} else if id != 0 {
				accepted[id] = contender{}
			}
		}
		latest, err := clients[round%3].SchemaByVersion(ctx, subject, -1)
		must(t, err)
		equal(t, "the latest version, after a race with one winner", latest.Version, round+2)
	}
	for _, cl := range clients {
		versions, err := cl.Schemas(ctx, subject)
		must(t, err)
		equal(t, "the versions", len(versions), rounds+1)
		for i, v := range versions[1:] {
			was, is := accepted[versions[i].ID], accepted[v.ID]
			if !strings.Contains(v.Schema.Schema, `"`+is.doc+`"`) || slices.ContainsFunc(is.fields, func(f int) bool { return !slices.Contains(was.fields, f) }) {
				t.Errorf("version %d is %s, registered as %v, and follows %v", v.Version, v.Schema.Schema, is, was)
			}
		}
	}

	c.Nodes[1].Kill()
	c.Nodes[2].Kill()
	cl := clients[0]
	found, err := cl.LookupSchema(ctx, subject, last.schema())
	must(t, err)
	printed(t, fmt.Sprintf("Version:%d ID:%d", rounds+1, found.ID))(cl.CreateSchema(ctx, subject, last.schema()))
	printed(t, last.doc)(cl.SchemaByID(ctx, found.ID))
	brief, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
	defer cancel()
	var doubts errgroup.Group
	for what, ask := range map[string]func() error{
		"the latest version": func() error { _, err := cl.SchemaByVersion(brief, subject, -1); return err },
		"an unknown id":      func() error { _, err := cl.SchemaByID(brief, 1000); return err },
	} {
		doubts.Go(func() error {
			if err := ask(); err == nil || registryError(err) == sr.ErrSchemaNotFound {
				return fmt.Errorf("without etcd, the gateway was sure of %s: %v", what, err) //nolint:errorlint // it may be nil
			}
			return nil
		})
	}
	must(t, doubts.Wait())
}
