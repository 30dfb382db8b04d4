<?xml version="1.0" ?>
<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">
<nvidia_smi_log>
	<timestamp>Fri Dec 25 04:00:00 2026</timestamp>
	<driver_version>570.133.20</driver_version>
	<attached_gpus>4</attached_gpus>
	<gpu id="00000000:07:00.0">
		<product_name>NVIDIA A100-SXM4-80GB</product_name>
		<mig_mode>
			<current_mig>Disabled</current_mig>
			<pending_mig>Disabled</pending_mig>
		</mig_mode>
		<mig_devices>
			None
		</mig_devices>
		<serial>1650000000000</serial>
		<uuid>GPU-00000000-1111-2222-3333-444444444444</uuid>
		<minor_number>0</minor_number>
		<pci>
			<pci_device_id>20B210DE</pci_device_id>
		</pci>
		<fan_speed>N/A</fan_speed>
		<fb_memory_usage>
			<total>81920 MiB</total>
			<used>71204 MiB</used>
			<free>10716 MiB</free>
		</fb_memory_usage>
		<bar1_memory_usage>
			<total>131072 MiB</total>
			<used>3 MiB</used>
			<free>131069 MiB</free>
		</bar1_memory_usage>
		<utilization>
			<gpu_util>98 %</gpu_util>
			<memory_util>61 %</memory_util>
			<encoder_util>0 %</encoder_util>
			<decoder_util>0 %</decoder_util>
		</utilization>
		<ecc_mode>
			<current_ecc>Enabled</current_ecc>
			<pending_ecc>Enabled</pending_ecc>
		</ecc_mode>
		<ecc_errors>
			<volatile>
				<sram_correctable>0</sram_correctable>
				<sram_uncorrectable_parity>0</sram_uncorrectable_parity>
				<sram_uncorrectable_secded>0</sram_uncorrectable_secded>
				<dram_correctable>0</dram_correctable>
				<dram_uncorrectable>0</dram_uncorrectable>
			</volatile>
			<aggregate>
				<sram_correctable>0</sram_correctable>
				<sram_uncorrectable_parity>0</sram_uncorrectable_parity>
				<sram_uncorrectable_secded>0</sram_uncorrectable_secded>
				<dram_correctable>0</dram_correctable>
				<dram_uncorrectable>0</dram_uncorrectable>
			</aggregate>
		</ecc_errors>
		<temperature>
			<gpu_temp>68 C</gpu_temp>
			<gpu_temp_max_threshold>92 C</gpu_temp_max_threshold>
			<gpu_temp_slow_threshold>89 C</gpu_temp_slow_threshold>
		</temperature>
		<gpu_power_readings>
			<average_power_draw>371.42 W</average_power_draw>
			<instant_power_draw>371.42 W</instant_power_draw>
			<current_power_limit>400.00 W</current_power_limit>
		</gpu_power_readings>
		<gpu_memory_power_readings>
			<average_power_draw>19.00 W</average_power_draw>
			<instant_power_draw>N/A</instant_power_draw>
		</gpu_memory_power_readings>
		<clocks>
			<graphics_clock>1410 MHz</graphics_clock>
			<sm_clock>1410 MHz</sm_clock>
			<mem_clock>1593 MHz</mem_clock>
		</clocks>
		<applications_clocks>
			<graphics_clock>1000 MHz</graphics_clock>
			<mem_clock>1000 MHz</mem_clock>
		</applications_clocks>
		<max_clocks>
			<graphics_clock>1410 MHz</graphics_clock>
			<sm_clock>1410 MHz</sm_clock>
			<mem_clock>1593 MHz</mem_clock>
		</max_clocks>
		<processes>
			<process_info>
				<pid>4100</pid>
				<type>C</type>
				<process_name>python3</process_name>
				<used_memory>71190 MiB</used_memory>
			</process_info>
		</processes>
	</gpu>

	<gpu id="00000000:46:00.0">
		<product_name>NVIDIA A100-SXM4-80GB</product_name>
		<mig_mode>
			<current_mig>Disabled</current_mig>
			<pending_mig>Disabled</pending_mig>
		</mig_mode>
		<mig_devices>
			None
		</mig_devices>
		<serial>1650000000001</serial>
		<uuid>GPU-00000001-1111-2222-3333-444444444444</uuid>
		<minor_number>1</minor_number>
		<pci>
			<pci_device_id>20B210DE</pci_device_id>
		</pci>
		<fan_speed>N/A</fan_speed>
		<fb_memory_usage>
			<total>81920 MiB</total>
			<used>18433 MiB</used>
			<free>63487 MiB</free>
		</fb_memory_usage>
		<bar1_memory_usage>
			<total>131072 MiB</total>
			<used>3 MiB</used>
			<free>131069 MiB</free>
		</bar1_memory_usage>
		<utilization>
			<gpu_util>12 %</gpu_util>
			<memory_util>3 %</memory_util>
			<encoder_util>0 %</encoder_util>
			<decoder_util>0 %</decoder_util>
		</utilization>
		<ecc_mode>
			<current_ecc>Enabled</current_ecc>
			<pending_ecc>Enabled</pending_ecc>
		</ecc_mode>
		<ecc_errors>
			<volatile>
				<sram_correctable>0</sram_correctable>
				<sram_uncorrectable_parity>0</sram_uncorrectable_parity>
				<sram_uncorrectable_secded>0</sram_uncorrectable_secded>
				<dram_correctable>0</dram_correctable>
				<dram_uncorrectable>0</dram_uncorrectable>
			</volatile>
			<aggregate>
				<sram_correctable>0</sram_correctable>
				<sram_uncorrectable_parity>0</sram_uncorrectable_parity>
				<sram_uncorrectable_secded>0</sram_uncorrectable_secded>
				<dram_correctable>3</dram_correctable>
				<dram_uncorrectable>0</dram_uncorrectable>
			</aggregate>
		</ecc_errors>
		<temperature>
			<gpu_temp>44 C</gpu_temp>
			<gpu_temp_max_threshold>92 C</gpu_temp_max_threshold>
			<gpu_temp_slow_threshold>89 C</gpu_temp_slow_threshold>
		</temperature>
		<gpu_power_readings>
			<average_power_draw>96.08 W</average_power_draw>
			<instant_power_draw>96.08 W</instant_power_draw>
			<current_power_limit>400.00 W</current_power_limit>
		</gpu_power_readings>
		<gpu_memory_power_readings>
			<average_power_draw>19.00 W</average_power_draw>
			<instant_power_draw>N/A</instant_power_draw>
		</gpu_memory_power_readings>
		<clocks>
			<graphics_clock>1410 MHz</graphics_clock>
			<sm_clock>1410 MHz</sm_clock>
			<mem_clock>1593 MHz</mem_clock>
		</clocks>
		<applications_clocks>
			<graphics_clock>1000 MHz</graphics_clock>
			<mem_clock>1000 MHz</mem_clock>
		</applications_clocks>
		<max_clocks>
			<graphics_clock>1410 MHz</graphics_clock>
			<sm_clock>1410 MHz</sm_clock>
			<mem_clock>1593 MHz</mem_clock>
		</max_clocks>
		<processes>
			<process_info>
				<pid>4100</pid>
				<type>C</type>
				<process_name>python3</process_name>
				<used_memory>18420 MiB</used_memory>
			</process_info>
		</processes>
	</gpu>

	<gpu id="00000000:85:00.0">
		<product_name>NVIDIA A100-SXM4-80GB</product_name>
		<mig_mode>
			<current_mig>Disabled</current_mig>
			<pending_mig>Disabled</pending_mig>
		</mig_mode>
		<mig_devices>
			None
		</mig_devices>
		<serial>1650000000002</serial>
		<uuid>GPU-00000002-1111-2222-3333-444444444444</uuid>
		<minor_number>2</minor_number>
		<pci>
			<pci_device_id>20B210DE</pci_device_id>
		</pci>
		<fan_speed>N/A</fan_speed>
		<fb_memory_usage>
			<total>81920 MiB</total>
			<used>0 MiB</used>
			<free>81920 MiB</free>
		</fb_memory_usage>
		<bar1_memory_usage>
			<total>131072 MiB</total>
			<used>3 MiB</used>
			<free>131069 MiB</free>
		</bar1_memory_usage>
		<utilization>
			<gpu_util>0 %</gpu_util>
			<memory_util>0 %</memory_util>
			<encoder_util>0 %</encoder_util>
			<decoder_util>0 %</decoder_util>
		</utilization>
		<ecc_mode>
			<current_ecc>Enabled</current_ecc>
			<pending_ecc>Enabled</pending_ecc>
		</ecc_mode>
		<ecc_errors>
			<volatile>
				<sram_correctable>0</sram_correctable>
				<sram_uncorrectable_parity>0</sram_uncorrectable_parity>
				<sram_uncorrectable_secded>0</sram_uncorrectable_secded>
				<dram_correctable>0</dram_correctable>
				<dram_uncorrectable>0</dram_uncorrectable>
			</volatile>
			<aggregate>
				<sram_correctable>0</sram_correctable>
				<sram_uncorrectable_parity>0</sram_uncorrectable_parity>
				<sram_uncorrectable_secded>0</sram_uncorrectable_secded>
				<dram_correctable>0</dram_correctable>
				<dram_uncorrectable>0</dram_uncorrectable>
			</aggregate>
		</ecc_errors>
		<temperature>
			<gpu_temp>31 C</gpu_temp>
			<gpu_temp_max_threshold>92 C</gpu_temp_max_threshold>
			<gpu_temp_slow_threshold>89 C</gpu_temp_slow_threshold>
		</temperature>
		<gpu_power_readings>
			<average_power_draw>58.77 W</average_power_draw>
			<instant_power_draw>58.77 W</instant_power_draw>
			<current_power_limit>400.00 W</current_power_limit>
		</gpu_power_readings>
		<gpu_memory_power_readings>
			<average_power_draw>19.00 W</average_power_draw>
			<instant_power_draw>N/A</instant_power_draw>
		</gpu_memory_power_readings>
		<clocks>
			<graphics_clock>210 MHz</graphics_clock>
			<sm_clock>210 MHz</sm_clock>
			<mem_clock>1593 MHz</mem_clock>
		</clocks>
		<applications_clocks>
			<graphics_clock>1000 MHz</graphics_clock>
			<mem_clock>1000 MHz</mem_clock>
		</applications_clocks>
		<max_clocks>
			<graphics_clock>1410 MHz</graphics_clock>
			<sm_clock>1410 MHz</sm_clock>
			<mem_clock>1593 MHz</mem_clock>
		</max_clocks>
		<processes>
		</processes>
	</gpu>

	<gpu id="00000000:c7:00.0">
		<product_name>NVIDIA A100-SXM4-80GB</product_name>
		<mig_mode>
			<current_mig>Enabled</current_mig>
			<pending_mig>Enabled</pending_mig>
		</mig_mode>
		<mig_devices>
			<mig_device>
				<index>0</index>
				<gpu_instance_id>1</gpu_instance_id>
				<compute_instance_id>0</compute_instance_id>
				<ecc_error_count>
					<volatile_count>
						<sram_uncorrectable>0</sram_uncorrectable>
					</volatile_count>
				</ecc_error_count>
				<fb_memory_usage>
					<total>19968 MiB</total>
					<used>9114 MiB</used>
					<free>10854 MiB</free>
				</fb_memory_usage>
				<bar1_memory_usage>
					<total>32767 MiB</total>
					<used>0 MiB</used>
					<free>32767 MiB</free>
				</bar1_memory_usage>
			</mig_device>
			<mig_device>
				<index>1</index>
				<gpu_instance_id>2</gpu_instance_id>
				<compute_instance_id>0</compute_instance_id>
				<ecc_error_count>
					<volatile_count>
						<sram_uncorrectable>0</sram_uncorrectable>
					</volatile_count>
				</ecc_error_count>
				<fb_memory_usage>
					<total>19968 MiB</total>
					<used>12 MiB</used>
					<free>19956 MiB</free>
				</fb_memory_usage>
				<bar1_memory_usage>
					<total>32767 MiB</total>
					<used>0 MiB</used>
					<free>32767 MiB</free>
				</bar1_memory_usage>
			</mig_device>
			<mig_device>
				<index>2</index>
				<gpu_instance_id>3</gpu_instance_id>
				<compute_instance_id>0</compute_instance_id>
				<ecc_error_count>
					<volatile_count>
						<sram_uncorrectable>0</sram_uncorrectable>
					</volatile_count>
				</ecc_error_count>
				<fb_memory_usage>
					<total>19968 MiB</total>
					<used>12 MiB</used>
					<free>19956 MiB</free>
				</fb_memory_usage>
				<bar1_memory_usage>
					<total>32767 MiB</total>
					<used>0 MiB</used>
					<free>32767 MiB</free>
				</bar1_memory_usage>
			</mig_device>
			<mig_device>
				<index>3</index>
				<gpu_instance_id>4</gpu_instance_id>
				<compute_instance_id>0</compute_instance_id>
				<ecc_error_count>
					<volatile_count>
						<sram_uncorrectable>0</sram_uncorrectable>
					</volatile_count>
				</ecc_error_count>
				<fb_memory_usage>
					<total>19968 MiB</total>
					<used>12 MiB</used>
					<free>19956 MiB</free>
				</fb_memory_usage>
				<bar1_memory_usage>
					<total>32767 MiB</total>
					<used>0 MiB</used>
					<free>32767 MiB</free>
				</bar1_memory_usage>
			</mig_device>
		</mig_devices>
		<serial>1650000000003</serial>
		<uuid>GPU-00000003-1111-2222-3333-444444444444</uuid>
		<minor_number>3</minor_number>
		<pci>
			<pci_device_id>20B210DE</pci_device_id>
		</pci>
		<fan_speed>N/A</fan_speed>
		<fb_memory_usage>
			<total>81920 MiB</total>
			<used>9150 MiB</used>
			<free>72770 MiB</free>
		</fb_memory_usage>
		<bar1_memory_usage>
			<total>131072 MiB</total>
			<used>3 MiB</used>
			<free>131069 MiB</free>
		</bar1_memory_usage>
		<utilization>
			<gpu_util>N/A</gpu_util>
			<memory_util>N/A</memory_util>
			<encoder_util>N/A</encoder_util>
			<decoder_util>N/A</decoder_util>
		</utilization>
		<ecc_mode>
			<current_ecc>Enabled</current_ecc>
			<pending_ecc>Enabled</pending_ecc>
		</ecc_mode>
		<ecc_errors>
			<volatile>
				<sram_correctable>0</sram_correctable>
				<sram_uncorrectable_parity>0</sram_uncorrectable_parity>
				<sram_uncorrectable_secded>0</sram_uncorrectable_secded>
				<dram_correctable>0</dram_correctable>
				<dram_uncorrectable>0</dram_uncorrectable>
			</volatile>
			<aggregate>
				<sram_correctable>0</sram_correctable>
				<sram_uncorrectable_parity>0</sram_uncorrectable_parity>
				<sram_uncorrectable_secded>0</sram_uncorrectable_secded>
				<dram_correctable>0</dram_correctable>
				<dram_uncorrectable>0</dram_uncorrectable>
			</aggregate>
		</ecc_errors>
		<temperature>
			<gpu_temp>49 C</gpu_temp>
			<gpu_temp_max_threshold>92 C</gpu_temp_max_threshold>
			<gpu_temp_slow_threshold>89 C</gpu_temp_slow_threshold>
		</temperature>
		<gpu_power_readings>
			<average_power_draw>148.30 W</average_power_draw>
			<instant_power_draw>148.30 W</instant_power_draw>
			<current_power_limit>400.00 W</current_power_limit>
		</gpu_power_readings>
		<gpu_memory_power_readings>
			<average_power_draw>19.00 W</average_power_draw>
			<instant_power_draw>N/A</instant_power_draw>
		</gpu_memory_power_readings>
		<clocks>
			<graphics_clock>1410 MHz</graphics_clock>
			<sm_clock>1410 MHz</sm_clock>
			<mem_clock>1593 MHz</mem_clock>
		</clocks>
		<applications_clocks>
			<graphics_clock>1000 MHz</graphics_clock>
			<mem_clock>1000 MHz</mem_clock>
		</applications_clocks>
		<max_clocks>
			<graphics_clock>1410 MHz</graphics_clock>
			<sm_clock>1410 MHz</sm_clock>
			<mem_clock>1593 MHz</mem_clock>
		</max_clocks>
		<processes>
			<process_info>
				<pid>4100</pid>
				<type>C</type>
				<process_name>python3</process_name>
				<used_memory>9100 MiB</used_memory>
			</process_info>
		</processes>
	</gpu>

</nvidia_smi_log>
