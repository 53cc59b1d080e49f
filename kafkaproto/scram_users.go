package kafkaproto

import (
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/auth"
)

// scramMechanisms is indexed by Kafka's number for each, less one.
var scramMechanisms = [...]auth.Mechanism{auth.SCRAMSHA256, auth.SCRAMSHA512}

// describeUserSCRAMCredentials serves DescribeUserScramCredentials. A user that the
// client does not manage is not found, and nor is one that has no password.
func (s *session) describeUserSCRAMCredentials(ctx context.Context, req *kmsg.DescribeUserSCRAMCredentialsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	resp := req.ResponseKind().(*kmsg.DescribeUserSCRAMCredentialsResponse)
	err := s.authorize(auth.Describe, s.clusterResource())
	if err == nil {
		err = s.authority().Sync(ctx)
	}
	if resp.ErrorCode, resp.ErrorMessage = errorCode(err), errorMessage(err); err != nil {
		for range req.Users {
			resp.Results = append(resp.Results, kmsg.DescribeUserSCRAMCredentialsResponseResult{ErrorCode: resp.ErrorCode, ErrorMessage: resp.ErrorMessage})
		}
		return resp
	}
	if len(req.Users) == 0 {
		for _, u := range s.authority().Users(s.principal.Load()) {
			if len(u.Verifiers) > 0 {
				resp.Results = append(resp.Results, describeCredentials(u.Name, u, nil))
			}
		}
	}
	asked := map[string]int{}
	for _, u := range req.Users {
		asked[u.Name]++
	}
	for _, named := range req.Users {
		u, err := s.authority().User(s.principal.Load(), named.Name)
		switch times := asked[named.Name]; {
		case times == 0:
			continue
		case times > 1:
			err = refuse(kerr.DuplicateResource, "the request names a user twice")
		case err != nil || len(u.Verifiers) == 0:
			err = errNoCredential
		}
		delete(asked, named.Name)
		resp.Results = append(resp.Results, describeCredentials(named.Name, u, err))
	}
	return resp
}

var errNoCredential = refuse(kerr.ResourceNotFound, "the user has no such SCRAM credential")

func describeCredentials(name string, u auth.User, err error) kmsg.DescribeUserSCRAMCredentialsResponseResult {
	result := kmsg.DescribeUserSCRAMCredentialsResponseResult{User: name, ErrorCode: errorCode(err), ErrorMessage: errorMessage(err)}
	for i, m := range scramMechanisms {
		if v, ok := u.Verifiers[m]; ok && err == nil {
			result.CredentialInfos = append(result.CredentialInfos,
				kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo{Mechanism: int8(i + 1), Iterations: int32(v.Iterations)})
		}
	}
	return result
}

// credentialChange is what one request does to one user.
type credentialChange struct {
	name      string
	mechanism auth.Mechanism
	verifier  *auth.Verifier // nil to delete
	err       error
}

// alterUserSCRAMCredentials serves AlterUserScramCredentials. A new user is at home in
// the connection's namespace. One whose last password is deleted keeps its home and tokens.
func (s *session) alterUserSCRAMCredentials(ctx context.Context, req *kmsg.AlterUserSCRAMCredentialsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	changes := credentialChanges(req)
	refusal := cmp.Or(s.authorize(auth.Alter, s.clusterResource()), checkChanges(len(changes), maxSecurityChanges, "users"))
	if refusal == nil {
		refusal = s.authority().Sync(ctx)
	}
	resp := req.ResponseKind().(*kmsg.AlterUserSCRAMCredentialsResponse)
	for _, c := range changes {
		err := cmp.Or(refusal, c.err)
		if err == nil {
			err = s.changeCredential(ctx, c)
			s.audit(kmsg.AlterUserSCRAMCredentials, err, "user", c.name, "mechanism", c.mechanism, "delete", c.verifier == nil)
		}
		resp.Results = append(resp.Results, kmsg.AlterUserSCRAMCredentialsResponseResult{User: c.name, ErrorCode: errorCode(err), ErrorMessage: errorMessage(err)})
	}
	return resp
}

// credentialChanges has one change for each user that a request names.
func credentialChanges(req *kmsg.AlterUserSCRAMCredentialsRequest) (changes []*credentialChange) {
	byName := map[string]*credentialChange{}
	add := func(name string, mechanism int8) *credentialChange {
		if first := byName[name]; first != nil {
			first.err = cmp.Or(first.err, refuse(kerr.DuplicateResource, "one request cannot change a user's credentials twice"))
			return first
		}
		c := &credentialChange{name: name}
		if err := auth.CheckName(name); err != nil {
			c.err = refuse(kerr.UnacceptableCredential, "%v", err)
		} else if mechanism < 1 || int(mechanism) > len(scramMechanisms) {
			c.err = refuse(kerr.UnsupportedSaslMechanism, "%d stands for no SCRAM mechanism", mechanism)
		} else {
			c.mechanism = scramMechanisms[mechanism-1]
		}
		byName[name], changes = c, append(changes, c)
		return c
	}
	for _, d := range req.Deletions {
		add(d.Name, d.Mechanism)
	}
	for _, u := range req.Upsertions {
		if c := add(u.Name, u.Mechanism); c.err == nil {
			v, err := auth.NewVerifier(c.mechanism, u.Salt, u.SaltedPassword, int(u.Iterations))
			if c.verifier = &v; err != nil {
				c.err = refuse(kerr.UnacceptableCredential, "%v", err)
			}
		}
	}
	return changes
}

func (s *session) changeCredential(ctx context.Context, c *credentialChange) error {
	by := s.principal.Load()
	if _, err := s.authority().User(by, c.name); c.verifier == nil && errors.Is(err, auth.ErrNotFound) {
		return errNoCredential // which is also the answer for another tenant's
	}
	return s.authority().EditUser(ctx, by, c.name, func(u *auth.User, exists bool) error {
		// The call both makes and changes, so a superuser cannot tell that a tenant has taken the name.
		if c.verifier != nil && exists && u.Delegated && u.Home.Tenant != s.namespace.Tenant {
			return refuse(kerr.DuplicateResource, "tenant %s has made a user of that name; choose another, or use `sluice users passwd`", u.Home.Tenant)
		}
		if c.verifier != nil {
			u.Verifiers[c.mechanism] = *c.verifier
		} else if _, ok := u.Verifiers[c.mechanism]; ok {
			delete(u.Verifiers, c.mechanism)
		} else {
			return errNoCredential
		}
		return nil
	})
}
