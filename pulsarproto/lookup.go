package pulsarproto

import (
	"context"
	"errors"
	"fmt"

	"sluice/gateway/catalog"
	"sluice/gateway/txn"
	"sluice/metadata"
	"sluice/pulsarproto/wire"
)

func serviceURL(g metadata.Gateway) string { return "pulsar://" + g.PulsarAddr }

// lookup serves Lookup. It holds the request until the topic has an owner, and
// answers for a topic that is not there yet, which its owner will create.
func (s *session) lookup(cmd *wire.Lookup) {
	s.spawn(lane{}, func(ctx context.Context) error {
		owner, err := s.server.owner(ctx, cmd.Topic)
		if err != nil {
			return err
		}
		s.out.put(&wire.LookupResponse{
			RequestID: cmd.RequestID, Response: wire.LookupConnect, Authoritative: true, BrokerServiceURL: serviceURL(owner),
		})
		return nil
	}, func(err error) {
		code, text := s.explain(cmd.Type(), lookupFailure(err))
		s.out.put(&wire.LookupResponse{RequestID: cmd.RequestID, Response: wire.LookupFailed, Error: wire.Some(code), Message: text})
	})
}

// lookupFailure avoids ServiceNotReady, on which clients close the whole connection.
func lookupFailure(err error) error {
	if errorCode(err) == wire.ServiceNotReady {
		return refuse(wire.MetadataError, "%v", err)
	}
	return err
}

func (s *Server) owner(ctx context.Context, name string) (metadata.Gateway, error) {
	address, err := catalog.ParseAddress(name)
	if err != nil {
		return metadata.Gateway{}, err
	}
	_, coordinator := txn.Partitions(address)
	switch t, partition, err := s.gateway.Catalog().Resolve(ctx, address); {
	case coordinator:
	case err == nil:
		address = catalog.Address{Name: t.Name, Partition: partition}
	case !errors.Is(err, catalog.ErrNotFound):
		return metadata.Gateway{}, err
	default:
		if err := s.checkNamespace(address.Name.Namespace); err != nil {
			return metadata.Gateway{}, err
		}
	}
	owner, err := s.gateway.AwaitOwner(ctx, address.Name, max(address.Partition, 0))
	switch {
	case err != nil:
		return owner, fmt.Errorf("no gateway serves %s yet: %w", name, err)
	case owner.PulsarAddr == "":
		return owner, fmt.Errorf("%s is on node %d, which has no Pulsar listener; give every gateway a --pulsar-addr", name, owner.Node)
	}
	return owner, nil
}

// checkNamespace goes by the catalog's view, which must have caught up.
func (s *Server) checkNamespace(ns metadata.Namespace) error {
	if _, ok := s.gateway.Catalog().Namespace(ns); !ok {
		return fmt.Errorf("%w: %v", catalog.ErrNoNamespace, ns)
	}
	return nil
}

// partitionedMetadata serves PartitionedMetadata.
func (s *session) partitionedMetadata(cmd *wire.PartitionedMetadata) {
	s.spawn(lane{}, func(ctx context.Context) error {
		n, err := s.server.partitions(ctx, cmd.Topic, cmd.MetadataAutoCreationEnabled)
		if err != nil {
			return err
		}
		s.out.put(&wire.PartitionedMetadataResponse{RequestID: cmd.RequestID, Response: wire.MetadataSuccess, Partitions: uint32(n)})
		return nil
	}, func(err error) {
		code, text := s.explain(cmd.Type(), lookupFailure(err))
		s.out.put(&wire.PartitionedMetadataResponse{RequestID: cmd.RequestID, Response: wire.MetadataFailed, Error: wire.Some(code), Message: text})
	})
}

// partitions is 0 for an unpartitioned topic, and for one partition of another.
func (s *Server) partitions(ctx context.Context, name string, create bool) (int32, error) {
	address, err := catalog.ParseAddress(name)
	if err != nil {
		return 0, err
	}
	if lanes, ok := txn.Partitions(address); ok {
		return lanes, nil
	}
	topics := s.gateway.Catalog()
	t, partition, err := topics.Resolve(ctx, address)
	if create && errors.Is(err, catalog.ErrNotFound) {
		if err := s.checkNamespace(address.Name.Namespace); err != nil {
			return 0, err
		}
		// Clients probe names that they will never use, so an unpartitioned
		// topic is left for its first producer or consumer to create.
		if auto := topics.Inherited(address.Name.Namespace).AutoCreate; auto.Allowed && auto.Partitions == 0 && address.Partition < 0 {
			return 0, nil
		}
		t, partition, err = topics.ResolveOrCreate(ctx, address)
	}
	if err != nil || partition >= 0 {
		return 0, err
	}
	return t.Partitions, nil
}
