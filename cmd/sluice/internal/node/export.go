package node

import (
	"context"
	"net/url"
	"path/filepath"

	"sluice/compute/export"
)

func (n *Node) startExports(ctx context.Context) (err error) {
	s := n.settings
	if n.gateway == nil {
		return nil
	}
	cfg := export.Config{
		Store: n.store, Gateway: n.gateway, Client: n.client, URL: s.bucket.url, UploadGrace: s.bucket.uploadGrace,
		Logger: n.logger, Metrics: n.metrics,
	}
	if cfg.URL == "" && s.standalone {
		dir, err := filepath.Abs(s.dataDir)
		if err != nil {
			return err
		}
		cfg.URL = (&url.URL{Scheme: "file", Path: dir}).String()
	}
	if n.exports, err = export.Open(ctx, cfg); err != nil {
		return err
	}
	n.onClose("exports", func() error {
		n.exports.Close()
		return nil
	})
	return nil
}

// exporter is nil while admin gives nils.
func (n *Node) exporter() *export.Service {
	if n.serving() != nil {
		return nil
	}
	return n.exports
}
