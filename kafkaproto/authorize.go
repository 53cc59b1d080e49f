package kafkaproto

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/auth"
)

func (s *session) authority() *auth.Authority { return s.server.gateway.Auth() }

func (s *session) topicResource(name string) auth.Resource { return auth.Topic(s.topicName(name)) }
func (s *session) groupResource(name string) auth.Resource { return auth.Group(s.namespace, name) }

func (s *session) txnResource(name string) auth.Resource {
	return auth.TransactionalID(s.namespace, name)
}

// clusterResource is what Kafka calls the cluster: all that the client can see of it.
func (s *session) clusterResource() auth.Resource { return auth.Namespace(s.namespace) }

// authorize returns nil if the client may do op to r. Otherwise it audits the
// refusal, and returns it with Kafka's code for that kind of resource.
func (s *session) authorize(op auth.Operation, r auth.Resource) error {
	err := s.authority().Authorize(s.principal.Load(), op, r)
	if err == nil {
		return nil
	}
	s.endIfLapsed(err)
	code := kerr.ClusterAuthorizationFailed
	switch r.Kind {
	case auth.TopicKind:
		code = kerr.TopicAuthorizationFailed
	case auth.GroupKind:
		code = kerr.GroupAuthorizationFailed
	case auth.TransactionalIDKind:
		code = kerr.TransactionalIDAuthorizationFailed
	}
	return refuse(code, "%v", err)
}

// allows is authorize without the audit, for choosing what to list.
func (s *session) allows(op auth.Operation, r auth.Resource) bool {
	p := s.principal.Load()
	if s.authority().Allows(p, op, r) {
		return true
	}
	s.endIfLapsed(s.authority().Valid(p))
	return false
}

// authorizeTopics is authorize for all of the named topics.
func (s *session) authorizeTopics(op auth.Operation, names []string) error {
	for _, name := range names {
		if err := s.authorize(op, s.topicResource(name)); err != nil {
			return err
		}
	}
	return nil
}

// authorizeCreate takes a right to make that topic, or to make any.
func (s *session) authorizeCreate(topic string) error {
	if s.allows(auth.Create, s.clusterResource()) {
		return nil
	}
	return s.authorize(auth.Create, s.topicResource(topic))
}

// authorizeTxn takes a right to a transactional id, and to the group whose offsets it commits.
func (s *session) authorizeTxn(name, group string) error {
	if err := s.authorize(auth.Write, s.txnResource(name)); err != nil {
		return err
	}
	return s.authorize(auth.Read, s.groupResource(group))
}

// endIfLapsed closes, before any reply, a connection whose credential is no longer
// good. Clients give up when refused, but connect again with a fresh token.
func (s *session) endIfLapsed(err error) {
	if errors.Is(err, auth.ErrUnauthenticated) {
		s.abort(err)
		_ = s.conn.Close() // the client learns nothing more either way
	}
}

// isDenial reports whether err is authorize's.
func isDenial(err error) bool {
	switch errorCode(err) {
	case kerr.TopicAuthorizationFailed.Code, kerr.GroupAuthorizationFailed.Code,
		kerr.TransactionalIDAuthorizationFailed.Code, kerr.ClusterAuthorizationFailed.Code:
		return true
	}
	return false
}

// audit records a change that the client asked for, and how that ended, unless
// authorize has. details are pairs as for slog.
func (s *session) audit(key kmsg.Key, err error, details ...any) {
	if isDenial(err) {
		return
	}
	for i, detail := range details {
		if text, ok := detail.(string); ok && len(text) > maxMessageBytes {
			details[i] = text[:maxMessageBytes]
		}
	}
	if err != nil {
		err = errors.New(*errorMessage(err))
	}
	s.authority().Audit(s.principal.Load(), key.Name(), err, append([]any{"namespace", s.namespace.String()}, details...)...)
}

// operationsOn is what the client may do to a topic, a group or the cluster, a bit
// for each operation, as in the AuthorizedOperations of replies.
func (s *session) operationsOn(r auth.Resource) (bits int32) {
	add := func(op auth.Operation, bit kmsg.ACLOperation, applies bool) {
		if applies && s.allows(op, r) {
			bits |= 1 << bit
		}
	}
	cluster := r.Kind == auth.NamespaceKind
	add(auth.Read, kmsg.ACLOperationRead, !cluster)
	add(auth.Write, kmsg.ACLOperationWrite, r.Kind == auth.TopicKind)
	add(auth.Create, kmsg.ACLOperationCreate, r.Kind != auth.GroupKind)
	add(auth.Delete, kmsg.ACLOperationDelete, !cluster)
	add(auth.Alter, kmsg.ACLOperationAlter, r.Kind != auth.GroupKind)
	add(auth.Describe, kmsg.ACLOperationDescribe, true)
	add(auth.ClusterAction, kmsg.ACLOperationClusterAction, cluster)
	add(auth.DescribeConfigs, kmsg.ACLOperationDescribeConfigs, true)
	add(auth.AlterConfigs, kmsg.ACLOperationAlterConfigs, true)
	add(auth.IdempotentWrite, kmsg.ACLOperationIdempotentWrite, cluster)
	return bits
}
