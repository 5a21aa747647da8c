# What a Nomad client needs in order to run Areia, which must be root on the host itself.
plugin "raw_exec" {
  config {
    enabled = true
  }
}

# By default Nomad kills a task whose variables it could not read for five minutes, so an outage of
# its servers would end every node. This holds for all jobs on the client.
client {
  template {
    nomad_retry {
      attempts = 0
    }
  }
}
