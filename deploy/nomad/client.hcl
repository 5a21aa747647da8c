# What a Nomad client needs in order to run Areia, which must be root on the host itself.
plugin "raw_exec" {
  config {
    enabled = true
  }
}
