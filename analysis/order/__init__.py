"""The `reorder` liberty: other orders for the ops of each block.

dependences   which ops must keep their order
hazards       orders that read before they overwrite, and finish a target before it is built in
pressure      orders that keep few bytes live
search        which orders get a plan, and whether that covers them all
"""
