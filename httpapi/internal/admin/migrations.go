package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"sluice/gateway/auth"
	"sluice/geo/migrate"
)

// maxMigrationBytes has room for a whole trust store, and for a file of users.
const maxMigrationBytes = 4 << 20

// migrationRoutes are for superusers, since they make the gateways dial an address and log in there.
func migrationRoutes() []route {
	type r = request
	path := ours(namespacePath) + "/migration"
	start := fresh("PUT", path, superuser, onMigration((*r).startMigration))
	plan := fresh("POST", path+"/plan", superuser, onMigration((*r).planMigration))
	start.maxBody, plan.maxBody = maxMigrationBytes, maxMigrationBytes
	return []route{
		plan, start,
		fresh("GET", path, toWatchMigration, onMigration((*r).getMigration)),
		fresh("DELETE", path, superuser, onMigration((*r).finishMigration)),
		fresh("POST", path+"/verify", superuser, onMigration((*r).verifyMigration)),
		fresh("POST", path+"/promote", superuser, onMigration((*r).promoteMigration)),
		fresh("POST", path+"/rollback", superuser, onMigration((*r).rollBackMigration)),
	}
}

func toWatchMigration(_ context.Context, r *request) []demand {
	return []demand{{{auth.Alter, auth.Namespace(r.namespaceName())}, {auth.Describe, auth.Cluster()}}}
}

func onMigration(serve func(*request, context.Context, *migrate.Service) (any, error)) handler {
	return func(r *request, ctx context.Context) (any, error) {
		if _, err := r.namespace(); err != nil {
			return nil, err
		}
		if r.migrations != nil {
			if s := r.migrations(); s != nil {
				return serve(r, ctx, s)
			}
		}
		return nil, refuse(http.StatusServiceUnavailable, "this node takes no part in migrations")
	}
}

// exactly is a body with no field, at any depth, that its target lacks. A misspelt
// "tls" would otherwise send a password in the clear, and "topic" promote every topic.
type exactly struct{ target any }

func (e *exactly) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	return decoder.Decode(e.target)
}

func (r *request) startMigration(ctx context.Context, s *migrate.Service) (any, error) {
	var body migrate.Request
	if err := decode(r.body, &exactly{&body}); err != nil {
		return nil, err
	}
	if err := r.auditSource(body); err != nil {
		return nil, err
	}
	if body.By = r.principal; len(body.Users) > 0 {
		names := make([]string, len(body.Users))
		for i, u := range body.Users {
			names[i] = u.Name
		}
		r.audited = append(r.audited, "users", fmt.Sprintf("%.16384s", strings.Join(names, ",")), "replaceUsers", body.ReplaceUsers)
	}
	return nil, s.Start(ctx, r.namespaceName(), body)
}

func (r *request) planMigration(ctx context.Context, s *migrate.Service) (any, error) {
	body := migrate.Request{By: r.principal}
	if err := decode(r.body, &exactly{&body}); err != nil {
		return nil, err
	}
	if err := r.auditSource(body); err != nil {
		return nil, err
	}
	return s.Plan(ctx, r.namespaceName(), body)
}

// auditSource first checks that the addresses are nothing more, such as URLs with passwords.
func (r *request) auditSource(body migrate.Request) error {
	if err := body.Source.Check(); err != nil {
		return invalid("%v", err)
	}
	if body.Registry != nil {
		if err := body.Registry.Check(); err != nil {
			return invalid("%v", err)
		}
		r.audited = append(r.audited, "registry", body.Registry.URL)
	}
	r.auditTopics(body.Topics)
	r.audited = append(r.audited, "source", fmt.Sprintf("%.512s", strings.Join(body.Source.Seeds, ",")))
	return nil
}

func (r *request) auditTopics(pattern string) {
	r.audited = append(r.audited, "topics", fmt.Sprintf("%.512s", pattern))
}

func (r *request) getMigration(ctx context.Context, s *migrate.Service) (any, error) {
	return s.Status(ctx, r.namespaceName(), r.query.Get("topics"))
}

func (r *request) finishMigration(ctx context.Context, s *migrate.Service) (any, error) {
	return nil, s.Finish(ctx, r.namespaceName())
}

func (r *request) verifyMigration(ctx context.Context, s *migrate.Service) (any, error) {
	var body struct{ Topics, Run string }
	if err := decode(r.body, &exactly{&body}); err != nil {
		return nil, err
	}
	r.auditTopics(body.Topics)
	report, err := s.Verify(ctx, r.namespaceName(), body.Topics, body.Run)
	r.polled = err == nil && !report.Done
	return report, err
}

func (r *request) promoteMigration(ctx context.Context, s *migrate.Service) (any, error) {
	body := struct {
		Topics      string
		QuietMillis integer
		SourceLost  bool
	}{QuietMillis: integer(migrate.DefaultQuiet.Milliseconds())}
	if err := decode(r.body, &exactly{&body}); err != nil {
		return nil, err
	}
	if err := within("quietMillis", body.QuietMillis, 0, (24 * time.Hour).Milliseconds()); err != nil {
		return nil, err
	}
	return r.moveTopics(body.Topics, func() (migrate.Outcome, error) {
		if body.SourceLost {
			return s.PromoteAlone(ctx, r.namespaceName(), body.Topics)
		}
		return s.Promote(ctx, r.namespaceName(), body.Topics, time.Duration(body.QuietMillis)*time.Millisecond)
	})
}

func (r *request) rollBackMigration(ctx context.Context, s *migrate.Service) (any, error) {
	var body struct{ Topics string }
	if err := decode(r.body, &exactly{&body}); err != nil {
		return nil, err
	}
	return r.moveTopics(body.Topics, func() (migrate.Outcome, error) { return s.Rollback(ctx, r.namespaceName(), body.Topics) })
}

// moveTopics never takes silence for every topic.
func (r *request) moveTopics(pattern string, move func() (migrate.Outcome, error)) (any, error) {
	if pattern == "" {
		return nil, invalid(`topics is missing; ".*" is all of them`)
	}
	o, err := move()
	r.auditTopics(pattern)
	r.audited = append(r.audited, "done", o.Done, "refusals", len(o.Refused))
	return o, err
}
