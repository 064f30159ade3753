apiVersion: v2
name: rootmeta
description: Masters and region servers of rootmeta, on a ZooKeeper and a bucket that you provide
version: 0.1.0
