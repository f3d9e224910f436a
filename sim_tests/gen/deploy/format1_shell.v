// The shell that release 0.1.0 put around stored/format1, at 8 cycles a bit.
module conv_shell(clk, rst, tx, rx);
  input clk;
  wire clk;
  input rst;
  wire rst;
  output tx;
  wire tx;
  input rx;
  wire rx;
  wire [7:0] i__payload;
  wire i__ready;
  wire i__valid;
  wire [7:0] o__payload;
  wire o__ready;
  wire o__valid;
  wire restart;
  wire rx__4;
  wire tx__5;
  conv core (
    .clk(clk),
    .m_axis_tdata(i__payload),
    .m_axis_tready(i__ready),
    .m_axis_tvalid(i__valid),
    .rst(restart),
    .s_axis_tdata(o__payload),
    .s_axis_tready(o__ready),
    .s_axis_tvalid(o__valid)
  );
  conv_shell__link link (
    .clk(clk),
    .i__payload(i__payload),
    .i__ready(i__ready),
    .i__valid(i__valid),
    .line(rx),
    .o__payload(o__payload),
    .o__ready(o__ready),
    .o__valid(o__valid),
    .restart(restart),
    .rst(rst),
    .tx(tx)
  );
  assign rx__4 = rx;
  assign tx__5 = tx;
endmodule

module conv_shell__link(clk, rst, i__ready, o__ready, i__payload, i__valid, restart, o__valid, o__payload, tx, line);
  input clk;
  wire clk;
  input rst;
  wire rst;
  output i__ready;
  wire i__ready;
  input o__ready;
  wire o__ready;
  input [7:0] i__payload;
  wire [7:0] i__payload;
  input i__valid;
  wire i__valid;
  output restart;
  reg restart = 1'h1;
  output o__valid;
  wire o__valid;
  output [7:0] o__payload;
  wire [7:0] o__payload;
  output tx;
  wire tx;
  input line;
  wire line;
  wire restart_in;
  wire data_in;
  wire bit_;
  wire busy;
  wire [7:0] byte_;
  reg [7:0] byte__7 = 8'h00;
  reg check = 1'h0;
  reg credit = 1'h0;
  reg data = 1'h0;
  reg escaped = 1'h0;
  wire received;
  wire rx;
  wire sampled;
  assign data_in = byte_ == 8'hd7;
  assign restart_in = restart & (~ busy);
  always @(posedge clk)
    escaped <= rst ? 1'h0 : (received ? ((byte_ == 8'hd7) & (~ escaped)) : escaped);
  always @(posedge clk)
    byte__7 <= received ? (escaped ? 8'hd7 : byte_) : byte__7;
  always @(posedge clk)
    data <= rst ? 1'h0 : (received & (escaped ? (~| byte_[1:0]) : (~ data_in)));
  always @(posedge clk)
    credit <= rst ? 1'h0 : ((received & escaped) & (byte_[1:0] == 2'h1));
  always @(posedge clk)
    check <= rst ? 1'h0 : ((received & escaped) & (byte_[1:0] == 2'h3));
  always @(posedge clk)
    restart <= rst ? 1'h1 : (((received & escaped) & (byte_[1:0] == 2'h2)) | restart_in);
  conv_shell__link_receiver receiver (
    .bit_(bit_),
    .busy(busy),
    .byte_(byte_),
    .clk(clk),
    .line(line),
    .received(received),
    .rst(rst),
    .sampled(sampled)
  );
  conv_shell__link_session session (
    .bit_(bit_),
    .check(check),
    .clk(clk),
    .credit(credit),
    .i__payload(byte__7),
    .i__payload__34(i__payload),
    .i__ready(i__ready),
    .i__valid(data),
    .i__valid__33(i__valid),
    .o__payload(o__payload),
    .o__ready__31(o__ready),
    .o__valid(o__valid),
    .restart(restart),
    .rst(rst),
    .sampled(sampled),
    .tx(tx)
  );
  assign rx = line;
endmodule

module conv_shell__link_receiver(clk, rst, received, busy, byte_, sampled, bit_, line);
  input clk;
  wire clk;
  input rst;
  wire rst;
  output received;
  reg received = 1'h0;
  output busy;
  reg busy = 1'h0;
  output [7:0] byte_;
  reg [7:0] byte_ = 8'h00;
  output sampled;
  wire sampled;
  output bit_;
  wire bit_;
  input line;
  wire line;
  wire [4:0] timer_in;
  wire part_in;
  wire [4:0] position_in;
  wire byte__in;
  wire byte__in1;
  wire sampled_in;
  wire part_in1;
  wire [7:0] byte__in2;
  wire part_in2;
  wire part_in3;
  wire busy_in;
  wire part_in4;
  wire received_in;
  wire part_in5;
  wire part_in6;
  reg [3:0] position = 4'h0;
  reg signed [3:0] timer = 4'h2;
  assign timer_in = { timer[3], timer } - 5'h01;
  assign part_in = ~ busy;
  assign position_in = { 1'h0, position } + 5'h01;
  assign byte__in = ~| position;
  assign byte__in1 = position == 4'h9;
  always @(posedge clk)
    timer <= rst ? 4'h2 : (busy ? (timer[3] ? 4'h6 : timer_in[3:0]) : 4'h2);
  always @(posedge clk)
    received <= rst ? 1'h0 : (busy ? (timer[3] ? received_in : 1'h0) : 1'h0);
  always @(posedge clk)
    busy <= rst ? 1'h0 : (busy ? (timer[3] ? busy_in : busy) : (~ bit_));
  always @(posedge clk)
    position <= rst ? 4'h0 : (busy ? (timer[3] ? position_in[3:0] : position) : 4'h0);
  always @(posedge clk)
    byte_ <= rst ? 8'h00 : (busy ? (timer[3] ? byte__in2 : byte_) : byte_);
  assign sampled_in = (position == 4'h9) ? 1'h0 : 1'h1;
  assign byte__in2 = byte__in ? byte_ : (byte__in1 ? byte_ : { bit_, byte_[7:1] });
  assign busy_in = byte__in ? (~ bit_) : (byte__in1 ? 1'h0 : busy);
  assign received_in = byte__in ? 1'h0 : (byte__in1 ? 1'h1 : 1'h0);
  conv_shell__link_receiver_synchronizer synchronizer (
    .clk(clk),
    .line(line),
    .rst(rst),
    .stage1(bit_)
  );
  assign part_in1 = ~ busy;
  assign sampled = busy ? (timer[3] ? ((~| position) ? 1'h0 : sampled_in) : 1'h0) : 1'h0;
  assign part_in2 = part_in;
  assign part_in3 = part_in;
  assign part_in4 = part_in;
  assign part_in5 = part_in;
  assign part_in6 = ~ busy;
endmodule

module conv_shell__link_receiver_synchronizer(clk, rst, stage1, line);
  input clk;
  wire clk;
  input rst;
  wire rst;
  output stage1;
  reg stage1 = 1'h1;
  input line;
  wire line;
  wire bit_;
  reg stage0 = 1'h1;
  always @(posedge clk)
    stage0 <= line;
  always @(posedge clk)
    stage1 <= stage0;
  assign bit_ = stage1;
endmodule

module conv_shell__link_session(rst, i__ready, o__ready__31, i__payload__34, i__valid__33, i__payload, i__valid, credit, check, restart, sampled, bit_, o__valid, o__payload, tx, clk);
  input rst;
  wire rst;
  output i__ready;
  wire i__ready;
  input o__ready__31;
  wire o__ready__31;
  input [7:0] i__payload__34;
  wire [7:0] i__payload__34;
  input i__valid__33;
  wire i__valid__33;
  input [7:0] i__payload;
  wire [7:0] i__payload;
  input i__valid;
  wire i__valid;
  input credit;
  wire credit;
  input check;
  wire check;
  input restart;
  wire restart;
  input sampled;
  wire sampled;
  input bit_;
  wire bit_;
  output o__valid;
  reg o__valid = 1'h0;
  output [7:0] o__payload;
  reg [7:0] o__payload = 8'h00;
  output tx;
  wire tx;
  input clk;
  wire clk;
  wire picked__valid_in;
  wire owed_put_in;
  wire owed_in;
  wire [1:0] owed_in1;
  wire part_in;
  wire [3:0] owed_in2;
  wire allowed_in;
  wire [1:0] allowed_in1;
  wire [4:0] allowed_in2;
  wire checksum__23_in;
  wire counting_in;
  wire part_in1;
  wire code_in;
  wire picked__ready_in;
  wire [6:0] i__payload__14_in;
  wire [63:0] i__payload__14_in1;
  wire [7:0] part_in2;
  wire o__valid_in;
  wire o__valid_in1;
  wire asked_in;
  wire asked_in1;
  wire [1:0] code_in1;
  wire part_in3;
  wire [1:0] code_in2;
  wire answering_in;
  wire answering_in1;
  wire coding_in;
  wire part_in4;
  wire coding_in1;
  wire counting_in1;
  wire [31:0] checksum__23_in1;
  wire [31:0] checksum_in;
  wire [7:0] picked__payload_in;
  wire part_in5;
  wire part_in6;
  wire picked__ready_in1;
  wire part_in7;
  wire crediting_in;
  wire i__payload__14_in2;
  wire part_in8;
  wire [7:0] i__payload__14_in3;
  wire part_in9;
  wire i__valid__13_in;
  reg signed [3:0] allowed = 4'h7;
  reg allowed_put = 1'h0;
  reg answering = 1'h0;
  reg asked = 1'h0;
  wire [7:0] beat;
  wire [7:0] byte_;
  wire [2:0] byte__24;
  wire byte_wraps;
  wire byte_wraps__39;
  wire byte_wraps__44;
  reg [31:0] checksum = 32'd3103483813;
  reg [31:0] checksum__23 = 32'd3757702359;
  reg [1:0] code = 2'h0;
  reg coding = 1'h0;
  reg counting = 1'h0;
  wire crediting;
  wire data;
  wire [7:0] i__payload__14;
  wire i__ready__12;
  wire i__valid__13;
  wire line;
  wire [7:0] o__payload__32;
  wire o__ready;
  wire o__valid__30;
  reg signed [2:0] owed = 3'h7;
  reg owed_put = 1'h0;
  reg [7:0] picked__payload = 8'h00;
  wire picked__ready;
  reg picked__valid = 1'h0;
  wire sent;
  wire summing;
  always @(posedge clk)
    o__valid <= rst ? 1'h0 : (restart ? 1'h0 : (o__valid ? o__valid_in : o__valid_in1));
  always @(posedge clk)
    o__payload <= (o__valid__30 & o__ready) ? o__payload__32 : o__payload;
  always @(posedge clk)
    picked__valid <= rst ? 1'h0 : (restart ? 1'h0 : picked__valid_in);
  always @(posedge clk)
    picked__payload <= rst ? 8'h00 : (restart ? 8'h00 : picked__payload_in);
  always @(posedge clk)
    owed_put <= rst ? 1'h0 : (restart ? 1'h0 : (owed_put_in & byte_wraps));
  always @(posedge clk)
    owed <= rst ? 3'h7 : (restart ? 3'h7 : (owed_in ? owed_in2[2:0] : owed));
  always @(posedge clk)
    allowed_put <= rst ? 1'h0 : (restart ? 1'h0 : credit);
  always @(posedge clk)
    allowed <= rst ? 4'h7 : (restart ? 4'h7 : (allowed_in ? allowed_in2[3:0] : allowed));
  always @(posedge clk)
    checksum <= rst ? 32'd3103483813 : (restart ? 32'd3103483813 : checksum_in);
  always @(posedge clk)
    checksum__23 <= rst ? 32'd3757702359 : (restart ? 32'd3757702359 : checksum__23_in1);
  always @(posedge clk)
    counting <= rst ? 1'h0 : (restart ? 1'h0 : (counting_in1 ? counting_in : counting));
  always @(posedge clk)
    coding <= rst ? 1'h0 : (restart ? 1'h0 : (i__ready__12 ? coding_in1 : coding));
  always @(posedge clk)
    answering <= rst ? 1'h0 : (restart ? 1'h0 : (answering_in1 ? answering_in : answering));
  always @(posedge clk)
    code <= rst ? 2'h0 : (restart ? 2'h0 : (i__ready__12 ? code_in2 : code));
  always @(posedge clk)
    asked <= rst ? 1'h0 : (restart ? 1'h0 : (check ? 1'h1 : asked_in1));
  assign o__ready = ~ o__valid;
  assign part_in = ~ owed[2];
  assign picked__ready_in = picked__valid & (~ allowed[3]);
  assign i__payload__14_in = byte__24 * 4'h8;
  assign i__payload__14_in1 = { (~ checksum__23), (~ checksum) } >> i__payload__14_in;
  assign o__valid_in = ~ o__ready__31;
  assign o__valid_in1 = o__valid__30 & o__ready;
  assign picked__valid_in = picked__valid ? (~ picked__ready) : i__valid__33;
  assign owed_put_in = o__valid__30 & o__ready;
  assign owed_in = owed_put ^ crediting;
  assign owed_in1 = owed_put ? 2'h1 : 2'h3;
  assign owed_in2 = { owed[2], owed } + { owed_in1[1], owed_in1[1], owed_in1 };
  assign allowed_in = allowed_put ^ ((picked__valid & picked__ready) & byte_wraps__39);
  assign allowed_in1 = allowed_put ? 2'h1 : 2'h3;
  assign allowed_in2 = { allowed[3], allowed } + { allowed_in1[1], allowed_in1[1], allowed_in1[1], allowed_in1 };
  assign checksum__23_in = checksum__23[0] ^ tx;
  assign counting_in = coding | (~ answering);
  assign part_in1 = ~ owed[2];
  assign code_in = picked__valid & (~ allowed[3]);
  assign asked_in1 = i__ready__12 ? (coding ? asked : (answering ? asked : (asked_in ? 1'h0 : asked))) : asked;
  assign code_in1 = code_in ? 2'h0 : code;
  assign code_in2 = coding ? code : (answering ? code : (asked ? 2'h3 : (owed[2] ? code_in1 : 2'h1)));
  assign answering_in = coding ? answering : (answering ? (~ byte_wraps__44) : (asked ? 1'h1 : answering));
  assign coding_in = code_in ? (picked__payload == 8'hd7) : coding;
  assign coding_in1 = coding ? 1'h0 : (answering ? coding : (asked ? 1'h1 : (owed[2] ? coding_in : 1'h1)));
  assign checksum__23_in1 = (sent & counting) ? ({ 1'h0, checksum__23[31:1] } ^ (checksum__23_in ? 32'd3988292384 : 32'd0)) : checksum__23;
  assign checksum_in = sampled ? ({ 1'h0, checksum[31:1] } ^ ((checksum[0] ^ bit_) ? 32'd3988292384 : 32'd0)) : checksum;
  assign picked__payload_in = picked__valid ? picked__payload : i__payload__34;
  assign picked__ready_in1 = asked ? 1'h0 : (owed[2] ? (picked__ready_in ? 1'h1 : 1'h0) : 1'h0);
  assign crediting_in = asked ? 1'h0 : (owed[2] ? 1'h0 : 1'h1);
  assign i__payload__14_in3 = answering ? i__payload__14_in1[7:0] : (asked ? 8'hd7 : (owed[2] ? (i__payload__14_in2 ? picked__payload : 8'hd7) : 8'hd7));
  assign i__valid__13_in = asked ? 1'h1 : (owed[2] ? (picked__ready_in ? 1'h1 : 1'h0) : 1'h1);
  conv_shell__link_session_fifo fifo (
    .clk(clk),
    .i__valid(i__valid),
    .o__payload(o__payload__32),
    .o__ready(o__ready),
    .o__valid(o__valid__30),
    .restart(restart),
    .rst(rst),
    .w_data(i__payload)
  );
  conv_shell__link_session_given given (
    .byte_wraps(byte_wraps__39),
    .clk(clk),
    .picked__ready(picked__ready),
    .picked__valid(picked__valid),
    .restart(restart),
    .rst(rst)
  );
  conv_shell__link_session_sums sums (
    .byte_(byte__24),
    .byte_wraps(byte_wraps__44),
    .clk(clk),
    .restart(restart),
    .rst(rst),
    .summing(summing)
  );
  conv_shell__link_session_taken taken (
    .byte_wraps(byte_wraps),
    .clk(clk),
    .o__ready(o__ready),
    .o__valid(o__valid__30),
    .restart(restart),
    .rst(rst)
  );
  conv_shell__link_session_transmitter transmitter (
    .clk(clk),
    .i__payload(i__payload__14),
    .i__ready(i__ready__12),
    .i__valid(i__valid__13),
    .line(tx),
    .restart(restart),
    .rst(rst),
    .sent(sent)
  );
  assign part_in2 = i__payload__14_in1[7:0];
  assign data = i__valid;
  assign byte_ = i__payload;
  assign line = tx;
  assign beat = o__payload;
  assign asked_in = asked;
  assign part_in3 = part_in1;
  assign answering_in1 = i__ready__12;
  assign part_in4 = part_in1;
  assign counting_in1 = i__ready__12;
  assign part_in5 = ~ picked__valid;
  assign part_in6 = part_in;
  assign picked__ready = i__ready__12 ? (coding ? 1'h0 : (answering ? 1'h0 : picked__ready_in1)) : 1'h0;
  assign part_in7 = part_in;
  assign crediting = i__ready__12 ? (coding ? 1'h0 : (answering ? 1'h0 : crediting_in)) : 1'h0;
  assign summing = i__ready__12 ? (coding ? 1'h0 : (answering ? 1'h1 : 1'h0)) : 1'h0;
  assign i__payload__14_in2 = picked__ready_in;
  assign part_in8 = part_in;
  assign i__payload__14 = i__ready__12 ? (coding ? { 6'h00, code } : i__payload__14_in3) : 8'h00;
  assign part_in9 = part_in;
  assign i__valid__13 = i__ready__12 ? (coding ? 1'h1 : (answering ? 1'h1 : i__valid__13_in)) : 1'h0;
  assign i__ready = ~ picked__valid;
endmodule

module conv_shell__link_session_fifo(rst, o__ready, w_data, i__valid, restart, o__valid, o__payload, clk);
  input rst;
  wire rst;
  input o__ready;
  wire o__ready;
  input [7:0] w_data;
  wire [7:0] w_data;
  input i__valid;
  wire i__valid;
  input restart;
  wire restart;
  output o__valid;
  reg o__valid = 1'h0;
  output [7:0] o__payload;
  wire [7:0] o__payload;
  input clk;
  wire clk;
  wire [1:0] stored_in;
  wire [10:0] stored_in1;
  wire [1:0] free_in;
  wire [10:0] free_in1;
  wire [9:0] w_addr_in;
  wire [9:0] r_addr_in;
  wire fetched_in;
  wire free_in2;
  wire stored_in2;
  reg fetched = 1'h0;
  reg signed [9:0] free = 10'h1ff;
  reg free_put = 1'h0;
  wire [7:0] i__payload;
  wire i__ready;
  reg [8:0] r_addr = 9'h000;
  wire [7:0] r_data;
  wire r_en;
  wire read;
  reg signed [9:0] stored = 10'h3ff;
  reg stored_put = 1'h0;
  reg [8:0] w_addr = 9'h000;
  wire w_en;
  assign stored_in = stored_put ? 2'h1 : 2'h3;
  assign stored_in1 = { stored[9], stored } + { stored_in[1], stored_in[1], stored_in[1], stored_in[1], stored_in[1], stored_in[1], stored_in[1], stored_in[1], stored_in[1], stored_in };
  assign free_in = free_put ? 2'h1 : 2'h3;
  assign free_in1 = { free[9], free } + { free_in[1], free_in[1], free_in[1], free_in[1], free_in[1], free_in[1], free_in[1], free_in[1], free_in[1], free_in };
  assign w_addr_in = { 1'h0, w_addr } + 10'h001;
  assign r_addr_in = { 1'h0, r_addr } + 10'h001;
  assign fetched_in = ~ stored[9];
  assign i__ready = ~ free[9];
  assign w_en = i__valid & i__ready;
  assign r_en = (~ o__valid) | o__ready;
  assign read = r_en & (~ stored[9]);
  always @(posedge clk)
    stored_put <= rst ? 1'h0 : (restart ? 1'h0 : w_en);
  always @(posedge clk)
    stored <= rst ? 10'h3ff : (restart ? 10'h3ff : (stored_in2 ? stored_in1[9:0] : stored));
  always @(posedge clk)
    free_put <= rst ? 1'h0 : (restart ? 1'h0 : read);
  always @(posedge clk)
    free <= rst ? 10'h1ff : (restart ? 10'h1ff : (free_in2 ? free_in1[9:0] : free));
  always @(posedge clk)
    w_addr <= rst ? 9'h000 : (restart ? 9'h000 : (w_en ? w_addr_in[8:0] : w_addr));
  always @(posedge clk)
    r_addr <= rst ? 9'h000 : (restart ? 9'h000 : (read ? r_addr_in[8:0] : r_addr));
  always @(posedge clk)
    fetched <= rst ? 1'h0 : (restart ? 1'h0 : (r_en ? fetched_in : fetched));
  always @(posedge clk)
    o__valid <= rst ? 1'h0 : (restart ? 1'h0 : (r_en ? fetched : o__valid));
  conv_shell__link_session_fifo_ram ram (
    .clk(clk),
    .held(o__payload),
    .r_addr(r_addr),
    .r_en(r_en),
    .restart(restart),
    .rst(rst),
    .w_addr(w_addr),
    .w_data(w_data),
    .w_en(w_en)
  );
  assign i__payload = w_data;
  assign r_data = o__payload;
  assign free_in2 = free_put ^ w_en;
  assign stored_in2 = stored_put ^ read;
endmodule

module conv_shell__link_session_fifo_ram(rst, w_en, r_en, w_data, restart, w_addr, r_addr, held, clk);
  input rst;
  wire rst;
  input w_en;
  wire w_en;
  input r_en;
  wire r_en;
  input [7:0] w_data;
  wire [7:0] w_data;
  input restart;
  wire restart;
  input [8:0] w_addr;
  wire [8:0] w_addr;
  input [8:0] r_addr;
  wire [8:0] r_addr;
  output [7:0] held;
  reg [7:0] held = 8'h00;
  input clk;
  wire clk;
  wire [7:0] r_data;
  wire [7:0] word;
  always @(posedge clk)
    held <= r_en ? word : held;
  conv_shell__ram0 words (
    .clk(clk),
    .r_addr(r_addr),
    .r_data(word),
    .r_en(r_en),
    .w_addr(w_addr),
    .w_data(w_data),
    .w_en(w_en)
  );
  assign r_data = held;
endmodule

module conv_shell__link_session_given(rst, restart, picked__ready, picked__valid, byte_wraps, clk);
  input rst;
  wire rst;
  input restart;
  wire restart;
  input picked__ready;
  wire picked__ready;
  input picked__valid;
  wire picked__valid;
  output byte_wraps;
  reg byte_wraps = 1'h0;
  input clk;
  wire clk;
  wire byte_wraps_in;
  wire byte_wraps_in1;
  wire byte_wraps_in2;
  wire byte__in;
  wire [7:0] byte__in1;
  wire [6:0] part_in;
  wire [7:0] byte__in2;
  reg [6:0] byte_ = 7'h00;
  assign byte_wraps_in = picked__valid & picked__ready;
  assign byte_wraps_in1 = & byte_[6:1];
  assign byte_wraps_in2 = ~ byte_wraps;
  assign byte__in = picked__valid & picked__ready;
  assign byte__in1 = { 1'h0, byte_ } + 8'h01;
  always @(posedge clk)
    byte_wraps <= rst ? 1'h0 : (restart ? 1'h0 : (byte_wraps_in ? (byte_wraps_in1 & byte_wraps_in2) : byte_wraps));
  always @(posedge clk)
    byte_ <= rst ? 7'h00 : (restart ? 7'h00 : (byte__in ? byte__in2[6:0] : byte_));
  assign part_in = 7'h7f;
  assign byte__in2[7] = 1'h0;
  assign byte__in2[6:0] = byte__in1[6:0];
endmodule

module conv_shell__link_session_sums(rst, restart, summing, byte_wraps, byte_, clk);
  input rst;
  wire rst;
  input restart;
  wire restart;
  input summing;
  wire summing;
  output byte_wraps;
  reg byte_wraps = 1'h0;
  output [2:0] byte_;
  reg [2:0] byte_ = 3'h0;
  input clk;
  wire clk;
  wire byte_wraps_in;
  wire [3:0] byte__in;
  wire [2:0] part_in;
  wire [3:0] byte__in1;
  assign byte_wraps_in = (& byte_[2:1]) & (~ byte_wraps);
  assign byte__in = { 1'h0, byte_ } + 4'h1;
  always @(posedge clk)
    byte_wraps <= rst ? 1'h0 : (restart ? 1'h0 : (summing ? byte_wraps_in : byte_wraps));
  always @(posedge clk)
    byte_ <= rst ? 3'h0 : (restart ? 3'h0 : (summing ? byte__in1[2:0] : byte_));
  assign part_in = 3'h7;
  assign byte__in1[3] = 1'h0;
  assign byte__in1[2:0] = byte__in[2:0];
endmodule

module conv_shell__link_session_taken(rst, o__ready, restart, o__valid, byte_wraps, clk);
  input rst;
  wire rst;
  input o__ready;
  wire o__ready;
  input restart;
  wire restart;
  input o__valid;
  wire o__valid;
  output byte_wraps;
  reg byte_wraps = 1'h0;
  input clk;
  wire clk;
  wire byte_wraps_in;
  wire byte_wraps_in1;
  wire byte_wraps_in2;
  wire byte__in;
  wire [7:0] byte__in1;
  wire [6:0] part_in;
  wire [7:0] byte__in2;
  reg [6:0] byte_ = 7'h00;
  assign byte_wraps_in = o__valid & o__ready;
  assign byte_wraps_in1 = & byte_[6:1];
  assign byte_wraps_in2 = ~ byte_wraps;
  assign byte__in = o__valid & o__ready;
  assign byte__in1 = { 1'h0, byte_ } + 8'h01;
  always @(posedge clk)
    byte_wraps <= rst ? 1'h0 : (restart ? 1'h0 : (byte_wraps_in ? (byte_wraps_in1 & byte_wraps_in2) : byte_wraps));
  always @(posedge clk)
    byte_ <= rst ? 7'h00 : (restart ? 7'h00 : (byte__in ? byte__in2[6:0] : byte_));
  assign part_in = 7'h7f;
  assign byte__in2[7] = 1'h0;
  assign byte__in2[6:0] = byte__in1[6:0];
endmodule

module conv_shell__link_session_transmitter(rst, i__ready, restart, i__valid, i__payload, sent, line, clk);
  input rst;
  wire rst;
  output i__ready;
  wire i__ready;
  input restart;
  wire restart;
  input i__valid;
  wire i__valid;
  input [7:0] i__payload;
  wire [7:0] i__payload;
  output sent;
  reg sent = 1'h0;
  output line;
  reg line = 1'h1;
  input clk;
  wire clk;
  wire [4:0] timer_in;
  wire part_in;
  wire line_in;
  wire [4:0] position_in;
  wire sent_in;
  wire busy_in;
  wire [3:0] position_in1;
  wire part_in1;
  wire part_in2;
  wire line_in1;
  wire part_in3;
  wire busy_in1;
  wire part_in4;
  wire sent_in1;
  wire part_in5;
  wire [3:0] timer_in1;
  wire part_in6;
  reg busy = 1'h0;
  reg [3:0] position = 4'h0;
  reg [7:0] rest = 8'h00;
  reg signed [3:0] timer = 4'h6;
  assign timer_in = { timer[3], timer } - 5'h01;
  assign part_in = ~ busy;
  assign line_in = ~ i__valid;
  assign position_in = { 1'h0, position } + 5'h01;
  assign sent_in = position < 4'h8;
  assign busy_in = position != 4'h9;
  assign i__ready = ~ busy;
  always @(posedge clk)
    timer <= rst ? 4'h6 : (restart ? 4'h6 : (busy ? timer_in1 : 4'h6));
  always @(posedge clk)
    sent <= rst ? 1'h0 : (restart ? 1'h0 : (busy ? (sent_in1 ? sent_in : 1'h0) : 1'h0));
  always @(posedge clk)
    busy <= rst ? 1'h0 : (restart ? 1'h0 : (busy ? (busy_in1 ? busy_in : busy) : i__valid));
  always @(posedge clk)
    line <= rst ? 1'h1 : (restart ? 1'h1 : (busy ? (line_in1 ? rest[0] : line) : line_in));
  always @(posedge clk)
    rest <= busy ? (timer[3] ? { 1'h1, rest[7:1] } : rest) : i__payload;
  always @(posedge clk)
    position <= rst ? 4'h0 : (restart ? 4'h0 : (busy ? position_in1 : 4'h0));
  assign position_in1 = timer[3] ? position_in[3:0] : position;
  assign timer_in1 = timer[3] ? 4'h6 : timer_in[3:0];
  assign part_in1 = part_in;
  assign part_in2 = part_in;
  assign line_in1 = timer[3];
  assign part_in3 = part_in;
  assign busy_in1 = timer[3];
  assign part_in4 = part_in;
  assign sent_in1 = timer[3];
  assign part_in5 = part_in;
  assign part_in6 = ~ busy;
endmodule

module conv_shell__ram0 (
  input clk,
  input w_en, input [8:0] w_addr, input [7:0] w_data,
  input r_en, input [8:0] r_addr, output reg [7:0] r_data
);
  (* no_rw_check *) reg [7:0] words [0:511];
  always @(posedge clk) begin
    if (w_en) words[w_addr] <= w_data;
    if (r_en) r_data <= words[r_addr];
`ifdef CONVSTREAM_SPOIL_COLLISIONS
    if (r_en && w_en && r_addr == w_addr) r_data <= ~w_data;
`endif
  end
`ifndef SYNTHESIS
`ifndef ALTERA_RESERVED_QIS
  // The design never uses a word that it has not written. This only keeps X out of idle beats.
  integer n;
  initial begin
    r_data = 8'd0;
    for (n = 0; n <= 511; n = n + 1) words[n] = 8'd0;
  end
`endif
`endif
endmodule
