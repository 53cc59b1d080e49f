package cli

import (
	"context"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"
)

func clusterPath(name string) string { return "clusters/" + url.PathEscape(name) }

func (c *client) clustersCommand() *cobra.Command {
	list := c.adminVerb("list", "List this cluster, and the others that it has a record of", func(ctx context.Context, a admin, _ []string) (report, error) {
		return a.names(ctx, "clusters", "CLUSTER")
	})
	get := c.adminVerb("get CLUSTER", "Show a cluster's URLs", func(ctx context.Context, a admin, args []string) (report, error) {
		return a.document(ctx, clusterPath(args[0]))
	})
	remove := c.adminVerb("delete CLUSTER", "Delete the record of another cluster", func(ctx context.Context, a admin, args []string) (report, error) {
		return done("Deleted the record of cluster %s", args[0]), a.send(ctx, http.MethodDelete, clusterPath(args[0]), nil)
	})
	return parent("clusters", "Keep records of other clusters", list, get,
		c.writeClusterCommand("create CLUSTER", "Record another cluster's URLs; nothing is replicated to it", http.MethodPut),
		c.writeClusterCommand("update CLUSTER", "Replace another cluster's URLs", http.MethodPost), remove)
}

func (c *client) writeClusterCommand(use, short, method string) *cobra.Command {
	var urls map[string]*string
	cmd := c.adminVerb(use, short, func(ctx context.Context, a admin, args []string) (report, error) {
		return done("Recorded cluster %s", args[0]), a.send(ctx, method, clusterPath(args[0]), urls)
	})
	urls = map[string]*string{
		"serviceUrl":          cmd.Flags().String("url", "", "its http:// URL"),
		"serviceUrlTls":       cmd.Flags().String("url-secure", "", "its https:// URL"),
		"brokerServiceUrl":    cmd.Flags().String("broker-url", "", "its pulsar:// URL"),
		"brokerServiceUrlTls": cmd.Flags().String("broker-url-secure", "", "its pulsar+ssl:// URL"),
	}
	return cmd
}
