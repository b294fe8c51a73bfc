module ktrial.dev/ktrial

go 1.22
