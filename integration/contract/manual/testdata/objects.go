// What the manual's snippets about objects take for granted.
package main

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/object/objecttest"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/server"
)

var (
	ctx      context.Context
	c        *client.Client
	t        *testing.T
	handlers []object.Handler
	total    int64
	err      error
)

func sendMail(ctx context.Context, address, idempotencyKey string) error { return nil }
