package registry

import (
	"fmt"
	"slices"

	"sluice/gateway/auth"
	"sluice/gateway/schema"
)

// right is what a route asks of its caller, given the path. Its refusal is the
// same whether or not the thing exists.
type right func(*request) error

// denial is a want of right that has yet to be audited, since a second look may grant it.
type denial struct {
	op    auth.Operation
	on    auth.Resource
	shown error
}

func (d *denial) Error() string { return d.shown.Error() }
func (d *denial) Unwrap() error { return d.shown }

func (r *request) require(op auth.Operation, on auth.Resource) error {
	if r.auth.Allows(r.principal, op, on) {
		return nil
	}
	return &denial{op, on, fmt.Errorf("%w: %q may not %s %s", auth.ErrDenied, r.principal.Name, op, on)}
}

func (r *request) requireOn(op auth.Operation, subject string) error {
	return r.require(op, auth.Topic(r.sibling(subject).Topic()))
}

func (r *request) mayDescribe(subject string) bool {
	return r.auth.Allows(r.principal, auth.Describe, auth.Topic(r.sibling(subject).Topic()))
}

func onSubject(op auth.Operation) right {
	return func(r *request) error { return r.requireOn(op, r.name.Subject) }
}

func onNamespace(op auth.Operation) right {
	return func(r *request) error { return r.require(op, auth.Namespace(r.name.Namespace)) }
}

// inNamespace is for a route whose handler shows only what the caller may see.
func inNamespace(r *request) error {
	if r.auth.AllowsSome(r.principal, auth.Describe, auth.TopicKind, r.name.Namespace) {
		return nil
	}
	return onNamespace(auth.Describe)(r)
}

// toSeeVersion lets a deserializer follow the references of a schema that it may read.
func toSeeVersion(r *request) error {
	if r.version != schema.Latest && r.maySee(r.name.Subject, r.version) {
		return nil
	}
	return r.requireOn(auth.Describe, r.name.Subject)
}

// toSeeSome is for a look-up, whose handler gives only a version that the caller may see.
func toSeeSome(r *request) error {
	err := r.requireOn(auth.Describe, r.name.Subject)
	if err != nil && r.referred(r.name.Subject, r.store.Subject(r.name).Versions...) {
		return nil
	}
	return err
}

// toRegister lets in one who may only look up, since serializers register what their
// schema refers to even if it is there. The handler asks for more before it makes a version.
func toRegister(r *request) error {
	if toSeeSome(r) == nil {
		return nil
	}
	return r.requireOn(auth.Write, r.name.Subject)
}

func (r *request) maySee(subject string, version int32) bool {
	return r.mayDescribe(subject) || r.referred(subject, schema.Version{Number: version})
}

// referred reports whether a schema of a subject that the caller may describe
// refers, directly or not, to any of some versions.
func (r *request) referred(subject string, versions ...schema.Version) bool {
	uses := make([]schema.Use, len(versions))
	for i, v := range versions {
		uses[i] = schema.Use{Subject: subject, Version: v}
	}
	return r.referredAny(uses)
}

func (r *request) referredAny(uses []schema.Use) bool {
	if inNamespace(r) != nil {
		return false // a stranger to the namespace costs no search
	}
	seen := map[schema.ID]bool{}
	for queue := slices.Clone(uses); len(queue) > 0; queue = queue[1:] {
		if r.auth.Forbids(r.principal, auth.Describe, auth.Topic(r.sibling(queue[0].Subject).Topic())) {
			continue
		}
		for _, id := range r.store.ReferencedBy(r.sibling(queue[0].Subject), queue[0].Version.Number, true) {
			if seen[id] {
				continue
			}
			referers := r.store.Uses(r.name.Namespace, id)
			if slices.ContainsFunc(referers, r.describes) {
				return true
			}
			seen[id], queue = true, append(queue, referers...)
		}
	}
	return false
}

func (r *request) describes(u schema.Use) bool { return r.mayDescribe(u.Subject) }

// requireID refuses an id that the caller may not see in the words for one that does not exist.
func (r *request) requireID(id schema.ID) error {
	uses := r.store.Uses(r.name.Namespace, id)
	if slices.ContainsFunc(uses, r.describes) || r.referredAny(uses) {
		return nil
	}
	err := fmt.Errorf("%w: id %d in namespace %s", schema.ErrNoSchema, id, r.name.Namespace)
	if r.auth.Enforced() {
		err = fmt.Errorf("%w, among the subjects that %q may describe", err, r.principal.Name)
	}
	if len(uses) == 0 {
		return err
	}
	return &denial{auth.Describe, auth.Topic(r.sibling(uses[0].Subject).Topic()), err}
}

// requireReferences is needed before a schema is parsed, since an error or a verdict tells of what it refers to.
func (r *request) requireReferences(references []schema.Reference) error {
	checked := map[schema.Reference]bool{}
	for _, ref := range references {
		if ref.Name = ""; !checked[ref] && !r.maySee(ref.Subject, ref.Version) {
			return r.requireOn(auth.Describe, ref.Subject)
		}
		checked[ref] = true
	}
	return nil
}
